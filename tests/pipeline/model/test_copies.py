"""The one test for "the same recording", on made-up vectors and signatures."""

from itertools import combinations, product

import numpy as np
import pytest

from ivkit.pipeline import Embedded
from ivkit.pipeline.model import copies
from ivkit.pipeline.model.copies import distinct, find_copies, is_copy

NONE = np.empty(0, np.uint16)


def signatures(count, seed=0):
    return list(np.random.default_rng(seed).integers(1, 1 << 16, (count, 300), np.uint16))


def planted(origins, seed):
    """Each row is a trimmed copy of one of 200 recordings, with a vector near that recording's."""
    rng, whole = np.random.default_rng(seed), signatures(200)
    vectors = 5 + np.random.default_rng(0).normal(size=(200, 20))[origins] + rng.normal(0, 0.2, (len(origins), 20))
    return Embedded(vectors, signatures=[whole[origin][rng.integers(30) :] for origin in origins])


def test_signatures_decide_where_both_have_one():
    one, other = signatures(2)
    embedded = Embedded(np.array([[1.0, 0], [0, 1], [1, 0]]), signatures=[one, one[40:], other])
    assert is_copy(embedded, 0, embedded, 1)
    assert not is_copy(embedded, 0, embedded, 2)


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
@pytest.mark.parametrize("known", [(), signatures(1)], ids=["on neither side", "on one side"])
def test_without_a_signature_only_an_equal_vector_is_a_copy(known, scale):
    first = Embedded(scale * np.array([[3.0, 4]]), signatures=known)
    second = Embedded(scale * np.array([[3, 4], [3, 4.004], [3, 4.006], [6, 8]]))
    assert [is_copy(first, 0, second, row) for row in range(4)] == [True, True, False, False]
    assert [is_copy(second, row, first, 0) for row in range(4)] == [True, True, False, False]


def test_recordings_with_neither_a_vector_nor_a_signature_are_no_copies():
    embedded = Embedded(np.empty((2, 0)), signatures=[NONE, NONE])
    assert distinct(embedded) == [0, 1]


def test_distinct_keeps_the_first_copy_or_a_much_longer_one_among_the_given_rows():
    one, other = signatures(2)
    embedded = Embedded(np.eye(5), signatures=[one[:150], other[10:], other, one, one[5:]])
    assert distinct(embedded) == [1, 3]
    assert distinct(embedded, range(2, 5)) == [2, 3]
    assert distinct(embedded, range(0)) == []


def test_cuts_that_overlap_a_little_are_copies_but_both_stay_in_an_enrolment():
    whole = np.concatenate(signatures(6))
    embedded = Embedded(np.eye(2), signatures=[whole[:1000], whole[850:]])
    assert is_copy(embedded, 0, embedded, 1)
    assert distinct(embedded) == [0, 1]


def test_find_copies_finds_what_was_planted_within_a_set_and_between_two(monkeypatch):
    monkeypatch.setattr(copies, "ROWS_AT_A_TIME", 16)
    ours, theirs = np.random.default_rng(1).integers(200, size=(2, 70))
    within = [[a, b] for a, b in combinations(range(70), 2) if ours[a] == ours[b]]
    between = [[a, b] for a, b in product(range(70), range(50)) if ours[a] == theirs[b]]
    assert min(len(within), len(between)) > 5
    assert find_copies(planted(ours, 1)).tolist() == within
    assert find_copies(planted(ours, 1), planted(theirs[:50], 2)).tolist() == between


def test_a_model_without_vectors_finds_copies_by_its_measures():
    origins = [*range(40), 3, 17]
    embedded = planted(origins, 0)
    assert find_copies(
        Embedded(np.empty((42, 0)), {"0/shares": embedded.vectors**2}, signatures=embedded.signatures)
    ).tolist() == [[3, 40], [17, 41]]


def test_a_set_without_copies_gives_no_pairs():
    some = planted([0, 1, 2], 0)
    for first, second in (some, None), (some[[0]], None), (some[[]], None), (some, some[[]]), (some[[0]], some[[1]]):
        assert find_copies(first, second).shape == (0, 2)
