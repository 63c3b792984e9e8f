import numpy as np
import pytest
from scipy.signal import coherence

from ivkit import features
from ivkit.pipeline.corpora import Conversation, Crop, derive, durations, read_corpus, sources, write_synthetic_corpus

RATE = 8000


def tone(hertz, seconds):
    """Bursts of one pitch, so that a frame's pitch tells who is talking."""
    time = np.arange(seconds * RATE) / RATE
    return (np.sin(2 * np.pi * hertz * time) * (0.01 + (time % 0.5 < 0.35))).astype(np.float32)


@pytest.mark.parametrize(
    ("simulate", "remove"),
    [(features.simulate_call, features.remove_crosstalk), (features.simulate_interview, features.remove_interviewer)],
)
def test_the_other_talker_passes_for_speech_until_the_second_channel_removes_them(simulate, remove):
    front_end = features.FrontEnd(frame_ms=25, shift_ms=10, detector="ltsd")
    near, far = simulate(tone(600, 15), tone(2000, 4), RATE, 3)
    frames = np.lib.stride_tricks.sliding_window_view(near, 200)[::80]
    pitch = np.abs(np.fft.rfft(frames)).argmax(axis=1) * 40
    detected, kept = front_end.detect(near), remove(front_end, near, far)
    assert len(near) == 20 * RATE
    assert detected[pitch == 2000].mean() > 0.7 > 0.2 > kept[pitch == 2000].mean()
    assert kept[pitch == 600].mean() > 0.7


def test_microphones_of_one_interview_share_the_turns_and_the_room(monkeypatch):
    times, reverberate = [], features.reverberate
    monkeypatch.setattr(
        "ivkit.features.degrade.scenes.reverberate", lambda *args: times.append(args[-1]) or reverberate(*args)
    )
    talkers = np.random.default_rng(0).normal(size=(2, 12 * RATE))
    first, second, _ = (features.simulate_interview(*talkers, RATE, *where) for where in ((1, 1), (1, 2), (2, 1)))
    assert len(set(times[:4])) == 1 != len(set(times))
    assert coherence(first[1], second[1])[1].mean() > 0.95
    assert np.corrcoef(first[0], second[0])[0, 1] < 0.9


def test_a_row_with_a_conversation_has_the_other_talkers_channel_as_its_reference(tmp_path):
    table = read_corpus(write_synthetic_corpus(tmp_path, speakers=2, sessions=1, utterances=1, seconds=4)).utterances
    scene = Conversation(files=[table["path"][1]], kind="call")
    rows = derive(table.head(1), "call", Crop(seconds=3), scene, reference="call")
    (source,) = sources(rows)
    near, far = source.apply(source.read(RATE), RATE), source.read_reference(RATE)
    assert len(near) == len(far) == durations(rows)[0] * RATE == 4 * RATE
    assert far[:RATE].std() > 3 * near[:RATE].std()
    assert near[RATE:].std() > 3 * far[RATE:].std()
