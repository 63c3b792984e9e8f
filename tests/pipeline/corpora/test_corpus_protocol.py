import itertools
import random

import polars as pl
import pytest

from ivkit.errors import InputError
from ivkit.pipeline.corpora import (
    TRAINING_ROLES,
    Corpus,
    assign_roles,
    concat,
    drop_utterances,
    make_table,
    make_trials,
    overlap_notes,
    with_protocol,
    with_role,
)
from ivkit.pipeline.corpora import protocol as limits


def corpus_of(sessions, utterances=3, sexes=(None,)):
    """`sessions` has one count per speaker, 0 for none."""
    rows = [
        (f"{s}-{day}-{n}", f"/{s}/{day}/{n}.wav", f"s{s}", f"day{day}" if count else None, sexes[s % len(sexes)])
        for s, count in enumerate(sessions)
        for day in range(count or 1)
        for n in range(utterances)
    ]
    frame = pl.DataFrame(
        rows, schema=dict.fromkeys(["id", "path", "speaker", "session", "sex"], pl.String), orient="row"
    )
    return Corpus(make_table(frame), None, [], "tree", has_sessions=any(sessions))


def repeaters(table):
    return table.filter(pl.col("session").n_unique().over("speaker") > 1)["speaker"].n_unique()


SHAPES = [[2] * 4, [2] * 6, [0] * 6, [3] * 20, [0] * 20, [1] * 20, [2] * 2 + [1] * 18, [4] * 8 + [0] * 12]
SHAPES += [random.Random(seed).choices(range(4), k=6 + seed) for seed in range(8)]


@pytest.mark.parametrize("sexes", [(None,), ("m", "f"), ("m", "m", "f", None)])
@pytest.mark.parametrize("sessions", SHAPES, ids=lambda shape: "".join(map(str, shape)))
def test_protocol_is_speaker_disjoint_and_cross_session(sessions, sexes):
    corpus = with_protocol(corpus_of(sessions, sexes=sexes), 0)
    table, protocol = corpus.utterances, corpus.protocol
    row = {row["id"]: row for row in table.iter_rows(named=True)}
    training, evaluation = with_role(table, *TRAINING_ROLES), with_role(table, "enroll", "test")
    assert not set(training["speaker"]) & set(evaluation["speaker"])
    assert training["speaker"].n_unique() >= len(sessions) / 2
    assert repeaters(training) >= repeaters(evaluation) >= 1
    assert set(protocol.trials["target"]) == {True, False}
    assert set(protocol.trials["model"]) == set(protocol.enroll)
    for model, test, target in protocol.trials.iter_rows():
        for name in protocol.enroll[model]:
            assert target == (row[name]["speaker"] == row[test]["speaker"])
            assert row[name]["session"] != row[test]["session"]
            assert "enroll" in row[name]["roles"]
        assert "test" in row[test]["roles"]


def test_corpus_with_one_session_each_says_that_results_may_be_optimistic():
    corpus = with_protocol(corpus_of([1] * 20), 0)
    assert not corpus.has_sessions
    assert "optimistic" in corpus.notes[0]


def test_sexes_are_held_out_in_proportion_and_never_tried_against_each_other():
    corpus = with_protocol(corpus_of([2] * 24, sexes="mf"), 0)
    assert with_role(corpus.utterances, "test").unique("speaker")["sex"].sort().to_list() == list("ffffmmmm")
    assert corpus.protocol.trials.height == 16 * (4 * 6 - 3)


def test_split_follows_the_seed_and_not_the_number_of_utterances():
    def held_out(utterances, seed):
        return set(with_role(with_protocol(corpus_of([2] * 20, utterances), seed).utterances, "test")["speaker"])

    assert held_out(3, 0) == held_out(4, 0) != held_out(3, 1)


def test_large_corpus_gives_a_bounded_list_that_keeps_its_targets(monkeypatch):
    monkeypatch.setattr(limits, "MAX_NONTARGETS", 1000)
    monkeypatch.setattr(limits, "MAX_EVALUATION_SPEAKERS", 5)
    trials = with_protocol(corpus_of([25] * 30, 6), 0).protocol.trials
    assert (~trials["target"]).sum() == 1000
    assert trials["target"].sum() == 5 * 10 * (100 - 4)


@pytest.mark.parametrize(
    ("corpus", "message"),
    [(corpus_of([2] * 3), "3 speakers .*at least 4"), (corpus_of([0] * 9, 1), "only 0 of the 9 speakers")],
)
def test_corpus_that_cannot_be_split_is_named(corpus, message):
    with pytest.raises(InputError, match=message):
        with_protocol(corpus, 0)


@pytest.mark.parametrize(("first", "rest"), [(["test"], []), (["test"], TRAINING_ROLES), ([], TRAINING_ROLES)])
def test_a_split_that_the_roles_give_is_kept(first, rest):
    corpus = corpus_of([2] * 8)
    held = pl.col("speaker") < "s5"
    table = corpus.utterances
    corpus.utterances = concat(assign_roles(table.filter(held), *first), assign_roles(table.filter(~held), *rest))
    table = with_protocol(corpus, 0).utterances
    assert set(with_role(table, "ubm")["speaker"]) == {"s5", "s6", "s7"}
    assert with_role(table, "test")["speaker"].n_unique() == 5


def test_trials_equal_a_naive_pairing():
    table = assign_roles(corpus_of([2, 3, 1, 2], sexes=("m", "f", None)).utterances, "test")
    enroll = {"x": ["0-0-0"], "y": ["1-0-0", "1-2-1"], "z": ["2-0-1"]}
    row = {row["id"]: row for row in table.iter_rows(named=True)}
    expected = [
        (model, test, row[test]["speaker"] == row[names[0]]["speaker"])
        for (model, names), test in itertools.product(enroll.items(), row)
        if {row[test]["sex"], row[names[0]]["sex"]} != {"m", "f"}
        and all(row[test]["session"] != row[name]["session"] for name in names)
    ]
    assert make_trials(table, enroll).rows() == expected


def test_copies_are_found_by_keys_of_their_contents():
    corpus = with_protocol(corpus_of([2] * 6), 0)
    model, test, _ = corpus.protocol.trials.row(0)
    keys = corpus.utterances["id"].replace(test, corpus.protocol.enroll[model][0]).to_list()
    assert overlap_notes(corpus.utterances, corpus.protocol) == []
    assert f"'{model} {test}'" in overlap_notes(corpus.utterances, corpus.protocol, keys)[0]


def test_dropping_utterances_mends_the_protocol_and_counts_them():
    corpus = with_protocol(corpus_of([2] * 6), 0)
    (lost, all_of_it), (kept, some) = list(corpus.protocol.enroll.items())[:2]
    smaller = drop_utterances(corpus, [*all_of_it, some[0]])
    assert lost not in smaller.protocol.enroll
    assert smaller.protocol.enroll[kept] == some[1:]
    assert set(smaller.protocol.trials["test"]) <= set(smaller.utterances["id"])
    assert set(smaller.protocol.trials["model"]) == set(smaller.protocol.enroll)
    assert smaller.notes[-1].startswith("Skipped 4 of 36 utterances")
    with pytest.raises(InputError, match="no target"):
        drop_utterances(corpus, corpus.protocol.trials["test"])


def test_repeated_identifier_and_unknown_role_are_named():
    table = corpus_of([1]).utterances
    with pytest.raises(InputError, match="repeated: '0-0-0'"):
        concat(table, table.head(1))
    with pytest.raises(InputError, match="unknown role 'enrol'"):
        with_role(table, "enrol")
