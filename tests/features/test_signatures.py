"""The rules for copies, on made-up signatures. `test_duplicates.py` has them on speech."""

import numpy as np
import pytest

from ivkit.features import keep_longest, same_recording


def signature(frames, seed=0):
    return np.random.default_rng(seed).integers(1, 1 << 16, frames, np.uint16)


def with_wrong_bits(words, share):
    wrong = np.random.default_rng(9).random((len(words), 16)) < share
    return words ^ (wrong @ (1 << np.arange(16))).astype(np.uint16)


@pytest.mark.parametrize("frames", [40, 150, 700])
@pytest.mark.parametrize(("share", "expected"), [(0, True), (0.15, True), (0.35, False), (1, False)])
def test_a_part_is_a_copy_if_under_a_quarter_of_its_bits_differ(frames, share, expected):
    whole = signature(1000)
    part = with_wrong_bits(whole[213 : 213 + frames], share)
    assert same_recording(whole, part) == same_recording(part, whole) == expected


@pytest.mark.parametrize(("shared", "expected"), [(250, False), (375, True)])
def test_most_of_the_shorter_recording_must_be_in_the_longer(shared, expected):
    whole = signature(1000)
    assert same_recording(whole, np.append(whole[:shared], signature(625 - shared, seed=1))) == expected


@pytest.mark.parametrize("frames", [400, 1000, 3000])
@pytest.mark.parametrize(("shared", "expected"), [(60, False), (125, True), (180, True)])
def test_an_end_of_one_that_begins_the_other_is_partly_a_copy(frames, shared, expected):
    whole = signature(4000)
    first, second = whole[:1000], with_wrong_bits(whole[1000 - shared :][:frames], 0.15)
    assert same_recording(first, second, partly=True) == same_recording(second, first, partly=True) == expected


def test_a_shared_announcement_at_either_end_is_no_overlap():
    opening, closing = signature(150, seed=2), signature(150, seed=3)
    first, second = (np.concatenate([opening, signature(1000, seed), closing]) for seed in (0, 1))
    assert not same_recording(first, second, partly=True)


def test_quiet_frames_do_not_count():
    first, second, quiet = signature(300), signature(300, seed=1), np.arange(300) % 10 < 7
    assert same_recording(first, np.where(quiet, 0, first)[1:])
    assert not same_recording(np.where(quiet, 0, first), np.where(quiet, 0, second))
    assert not same_recording(0 * first, 0 * first)


@pytest.mark.parametrize(
    ("recordings", "lengths", "kept"),
    [
        ("", [], []),
        ("abc", [1, 9, 5], [0, 1, 2]),
        ("aba", [100, 100, 60], [0, 1]),
        ("aba", [100, 100, 125], [0, 1]),
        ("aba", [100, 100, 126], [1, 2]),
        ("aaa", [100, 200, 240], [1]),
        ("aa", [0, 0], [0]),
    ],
)
def test_the_first_copy_stays_unless_a_later_one_is_over_a_quarter_longer(recordings, lengths, kept):
    assert keep_longest(lengths, lambda one, other: recordings[one] == recordings[other]) == kept


@pytest.mark.parametrize(("whole", "kept"), [(200, [2]), (110, [0, 1])])
def test_a_whole_replaces_its_parts_only_if_it_is_much_longer_than_each(whole, kept):
    assert keep_longest([50, 100, whole], lambda one, other: 2 in (one, other)) == kept
