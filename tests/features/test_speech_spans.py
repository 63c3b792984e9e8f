"""Where the speech is, as spans of samples."""

import numpy as np
import pytest

from ivkit.features import find_speech, synthesize_utterance, take_spans


def test_spans_are_joined_in_their_order():
    samples = np.arange(10.0)
    assert take_spans(samples, np.array([[1, 3], [3, 4], [8, 10]])).tolist() == [1, 2, 3, 8, 9]
    assert take_spans(samples, np.array([[0, 9]])).tolist() == list(range(9))
    assert take_spans(samples, np.array([[0, 10]])) is samples


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_speech_alone_is_one_span(rate):
    assert find_speech(synthesize_utterance(0, 0, 0, seconds=3, sample_rate=rate), rate).tolist() == [[0, 3 * rate]]


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("between", ["ring tone", "digital silence"])
def test_spans_are_where_the_speech_was_put(between, rate):
    first, second = (synthesize_utterance(0, 0, number, seconds=3, sample_rate=rate) for number in range(2))
    other = np.zeros(2 * rate, np.float32)
    if between == "ring tone":
        other += 0.3 * np.sin(2 * np.pi * 425 * np.arange(2 * rate) / rate)
    spans = find_speech(np.concatenate([other, first, other, second, other]), rate)
    assert spans.dtype.kind == "i"
    np.testing.assert_allclose(spans / rate, [[2, 5], [7, 10]], atol=0.15)
