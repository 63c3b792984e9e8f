import pickle
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from corpus_files import touch, write_noise

from ivkit import features
from ivkit.errors import InputError
from ivkit.pipeline.corpora import (
    AddNoise,
    BandLimit,
    Channel,
    Clipping,
    Codec,
    Crop,
    Filter,
    NoiseBank,
    Reverb,
    Source,
    Speed,
    derive,
    durations,
    join_utterances,
    read_corpus,
    sources,
    talker_files,
    write_synthetic_corpus,
)


@pytest.fixture
def table(tmp_path):
    """Two speakers, two sessions each, five utterances of one second in a session."""
    for number in range(20):
        write_noise(tmp_path / f"corpus/s{number // 10}/day{number // 5 % 2}/{number % 5}.wav", seed=number)
    return read_corpus(tmp_path / "corpus").utterances


def audio(source):
    return source.apply(source.read(8000), 8000)


def described(table):
    return [s.describe({file: str(hash(Path(file).read_bytes())) for file in s.files()}) for s in sources(table)]


def test_copies_do_not_depend_on_order_or_on_the_other_rows(table):
    steps = Reverb(per="utterance"), Crop(seconds=0.5)
    copies = derive(table, "x", *steps)
    assert derive(table.reverse().head(3), "x", *steps).equals(copies.tail(3))
    assert copies["source"].equals(table["id"])
    assert copies["transform"].n_unique() == 20
    assert not set(copies["transform"]) & set(derive(table, "x", *steps, seed=1)["transform"])
    assert not set(copies["transform"]) & set(derive(table, "y", *steps)["transform"])


def test_channel_is_drawn_once_per_session(table):
    copies = derive(table, "x", Channel())
    assert copies["transform"].n_unique() == copies.n_unique(["session", "transform"]) == 4


def test_steps_apply_in_order_and_copies_of_copies_name_the_original(table):
    copies = derive(derive(table, "a", Filter(name="g712")), "b", Speed(factor=1.25))
    original, copy = sources(table)[0], pickle.loads(pickle.dumps(Source.of(copies.row(0, named=True))))
    expected = features.change_speed(features.apply_filter(original.read(8000), 8000, "g712"), 1.25)
    np.testing.assert_array_equal(audio(copy), expected)
    assert (copy.id, copies["source"][0], copy.origin) == (f"{original.id}-a-b", original.id, original.origin)


def test_durations_are_those_of_the_transformed_audio(table):
    for steps in ([], [Speed(factor=0.8)], [Crop(seconds=0.25)], [Speed(factor=2), Crop(seconds=0.75)]):
        copies = derive(table.head(2), "x", *steps)
        assert durations(copies) == pytest.approx([len(audio(source)) / 8000 for source in sources(copies)], abs=1e-3)


def test_copies_for_new_speakers_get_new_sessions(table):
    copies = derive(table, "fast", Speed(factor=1.1), speaker=pl.col("speaker") + "+", roles=["plda"], condition="x")
    assert not set(copies["session"]) & set(table["session"])
    assert copies["speaker", "roles", "condition"].row(0) == ("s0+", ["plda"], "x")
    assert copies.schema == table.schema


def test_noise_is_added_at_the_snr_and_read_again_only_when_it_changes(table, tmp_path, monkeypatch):
    noise, reads, read_audio = tmp_path / "noise.wav", [], features.read_audio
    write_noise(noise, 3, seed=99)
    monkeypatch.setattr(
        features, "read_audio", lambda path, **options: reads.append(path) or read_audio(path, **options)
    )
    copies = sources(derive(table.head(3), "x", AddNoise(files=[str(noise)], snr_db=6)))
    for source in copies:
        clean = source.read(8000)
        added = source.apply(clean, 8000) - clean
        assert 10 * np.log10(clean.var() / added.var()) == pytest.approx(6, abs=0.3)
    assert reads.count(noise) == 1
    write_noise(noise, 2, seed=98)
    audio(copies[0])
    assert reads.count(noise) == 2


def test_description_follows_contents_and_not_paths(table, tmp_path):
    def noisy(root):
        noises = [f"{root}/s1/day1/{number}.wav" for number in range(2)]
        return derive(read_corpus(root).utterances.head(10), "x", AddNoise(files=noises, snr_db=6))

    moved = shutil.copytree(tmp_path / "corpus", tmp_path / "moved")
    before = described(noisy(tmp_path / "corpus"))
    assert described(noisy(moved)) == before
    write_noise(moved / "s1/day1/0.wav", seed=77)
    uses_it = [f"{moved}/s1/day1/0.wav" in source.files() for source in sources(noisy(moved))]
    assert [old != new for old, new in zip(before, described(noisy(moved)), strict=True)] == uses_it
    assert 0 < sum(uses_it) < 10


def test_joined_segments_hold_all_of_each_session_in_order(table):
    joined = join_utterances(table, 2, "long")
    assert durations(joined).tolist() == [2, 3] * 4
    assert joined["session"].n_unique() == 4
    np.testing.assert_array_equal(*(np.concatenate([audio(s) for s in sources(rows)]) for rows in (joined, table)))
    assert durations(join_utterances(joined, 60, "longer")).tolist() == [5] * 4
    assert join_utterances(table.clear(), 2, "long").schema == table.schema
    with pytest.raises(InputError, match="Join first"):
        join_utterances(derive(table, "x", Crop(seconds=1)), 2, "long")


def test_reference_is_the_other_channel_of_the_same_stretch(tmp_path):
    samples = write_noise(tmp_path / "call.wav", channels=2)
    source = Source("u", str(tmp_path / "call.wav"), side=1, start=0.5, reference="call")
    np.testing.assert_array_equal(source.read_reference(8000), samples[4000:, 0])


def test_segment_past_the_end_of_its_file_is_named(table):
    with pytest.raises(InputError, match=r"0\.wav.*past the end"):
        Source("u", table["path"][0], start=0.5, end=3).read(8000)


@pytest.mark.parametrize(
    "frames", [np.zeros(3), np.zeros((0, 3)), np.full((2, 2), np.nan), np.full((2, 2), 1e99), np.array([[{}]]), None]
)
def test_unusable_frame_features_are_named(tmp_path, frames):
    path = tmp_path / "frames.npy"
    np.save(path, np.zeros((50, 3)) if frames is None else frames)
    if frames is None:
        path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"frames\.npy"):
        Source("u", str(path)).read_frames()


def test_frame_features_cannot_be_transformed(tmp_path):
    with pytest.raises(InputError, match="need audio"):
        derive(read_corpus(touch(tmp_path, "a/1.npy", "b/1.npy")).utterances, "x", Speed(factor=1.1))


def test_last_noise_recordings_in_natural_order_are_kept_for_test(tmp_path):
    touch(tmp_path, "hvac/1.wav", "babble/._1.flac", *(f"babble/babble_{n}.flac" for n in range(1, 13) if n != 8))
    bank = NoiseBank.from_folder(tmp_path)
    numbers = {part: [Path(file).stem[7:] for file in bank.files("babble", part)] for part in ("train", "test")}
    assert numbers == {"train": list("1234567"), "test": ["9", "10", "11", "12"]}
    with pytest.raises(InputError, match="only hvac recording"):
        bank.files("hvac", "train")
    with pytest.raises(InputError, match="no rain/"):
        bank.files("rain", "train")
    with pytest.raises(InputError, match="a folder per type"):
        NoiseBank.from_folder(tmp_path / "babble")


def test_simulated_noise_is_repeatable_kept_and_tied_to_its_speakers(table, tmp_path):
    def files(folder, rows):
        bank = NoiseBank.simulate(tmp_path / folder, rows, 8000, 0)
        names = [file for kind in bank.kinds for part in ("train", "test") for file in bank.files(kind, part)]
        return [Path(name) for name in names + talker_files(tmp_path / folder, rows, 8000, 0)]

    first = files("a", table)
    stamps = [path.stat().st_mtime_ns for path in first]
    assert len({path.read_bytes() for path in first}) == len(first) == 14
    assert [path.read_bytes() for path in files("b", table.reverse())] == [path.read_bytes() for path in first]
    assert [path.stat().st_mtime_ns for path in files("a", table)] == stamps
    assert files("a", table.filter(speaker="s0"))[0] != first[0]


def test_synthetic_corpus_is_a_tree_with_sessions(tmp_path):
    corpus = read_corpus(write_synthetic_corpus(tmp_path, speakers=2, sessions=2, utterances=1, seconds=1))
    assert corpus.utterances.n_unique("session") == len(set(described(corpus.utterances))) == 4
    assert durations(corpus.utterances).tolist() == [1] * 4


@pytest.mark.parametrize("step", [BandLimit(), Codec(name=["gsm", "alaw", "opus"]), Clipping()], ids=repr)
def test_channel_steps_keep_the_length_and_follow_their_seed(step):
    samples = np.random.default_rng(0).normal(0, 0.1, 4000).astype(np.float32)
    first, again, other = (step.model_copy(update={"seed": seed}).apply(samples, 8000) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert first.shape == other.shape == samples.shape
    assert not np.allclose(first, other, atol=1e-3) and not np.allclose(first, samples, atol=1e-3)


def test_impossible_steps_are_refused_before_a_run_could_skip_their_copies():
    with pytest.raises(ValueError, match="bit rate of mp3"):
        Codec(name=["opus", "mp3"], kbps=6)
    with pytest.raises(ValueError, match="below every high_hz"):
        BandLimit(low_hz=(100, 3000))
