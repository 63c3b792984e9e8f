"""One recording counts once, however it was saved, and different recordings never do."""

from itertools import combinations

import numpy as np
import pytest

from ivkit.features import (
    apply_codec,
    contour,
    keep_longest,
    limit_band,
    read_audio,
    same_recording,
    synthesize_utterance,
)

RATE = 8000
COPIES = {
    "quieter": lambda x: x / 30,
    "trimmed": lambda x: x[len(x) // 5 + 13 : -len(x) // 7],
    "delayed": lambda x: np.pad(x, (1021, 0)),
    "gsm": lambda x: apply_codec(x, RATE, "gsm"),
    "mp3": lambda x: apply_codec(x, RATE, "mp3"),
    "telephone": lambda x: limit_band(x, RATE, 300, 3400),
    "with parts cut out": lambda x: np.delete(x, np.r_[26_000:26_900, 52_000:53_700]),
}


@pytest.fixture(scope="module", params=["synthetic", "real"])
def speech(request):
    if request.param == "synthetic":
        return [synthesize_utterance(0, 0, number, seconds=10, sample_rate=RATE, seed=0) for number in range(3)]
    paths = sorted(path for path in (request.getfixturevalue("data") / "LibriSpeech/dev-clean").glob("*/*/*"))
    joined = np.concatenate([read_audio(path, sample_rate=RATE) for path in paths[:12] if path.suffix != ".txt"])
    return np.split(joined[: 30 * RATE], 3)


def distinct_recordings(contours):
    return keep_longest(list(map(len, contours)), lambda one, other: same_recording(contours[one], contours[other]))


@pytest.mark.parametrize("how", COPIES)
def test_a_copy_matches_its_original_and_no_other_speech_of_the_speaker(speech, how):
    found = [[same_recording(contour(a, RATE), contour(COPIES[how](b), RATE)) for a in speech] for b in speech]
    np.testing.assert_array_equal(found, np.eye(3))


@pytest.mark.parametrize("shared_s", [0, 2.5, 4])
def test_two_cuts_that_overlap_are_partly_one_recording(speech, shared_s):
    whole, start = np.concatenate(speech), round((10 - shared_s) * RATE) + 37
    first, second = contour(whole[: 10 * RATE], RATE), contour(whole[start : start + 12 * RATE] / 3, RATE)
    assert same_recording(first, second, partly=True) == same_recording(second, first, partly=True) == (shared_s > 0)
    assert not same_recording(first, second)


@pytest.mark.parametrize("hertz", [50, 60])
def test_a_recording_that_ends_with_the_hum_that_begins_another_does_not_overlap_it(speech, hertz):
    times = np.arange(13 * RATE) / RATE
    hum = sum(np.sin(2 * np.pi * hertz * k * times) for k in range(1, 40, 2)) / 1000
    first, second = np.pad(speech[0], (0, 3 * RATE)) + hum, np.pad(speech[1], (3 * RATE, 0)) + hum
    assert not same_recording(contour(first, RATE), contour(second, RATE), partly=True)


def test_people_who_say_the_same_short_words_are_not_one_recording(data):
    paths = sorted((data / "an4").glob("*/*.opus"), key=lambda path: path.stat().st_size)[:60]
    contours = [contour(read_audio(path, sample_rate=RATE), RATE) for path in paths]
    assert not any(same_recording(*pair, partly=True) for pair in combinations(contours, 2))


def test_the_first_copy_is_kept_unless_another_is_much_longer(speech):
    whole, other, _ = speech
    contours = [contour(each, RATE) for each in (whole[:20_000], whole[-20_000:], other, whole, np.pad(other, 800))]
    assert distinct_recordings(contours) == [2, 3]


def test_frame_features_have_copies_too():
    frames = np.random.default_rng(0).normal(size=(100, 4))
    assert distinct_recordings([contour(each, RATE) for each in (frames, frames[::-1], 2 * frames[10:])]) == [0, 1]
