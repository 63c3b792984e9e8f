"""`ivkit adapt`, on synthetic voices."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from networks import write_network
from trust import all_pairs, faults, through

from ivkit.evaluation import cllr
from ivkit.features import limit_band, read_audio, synthesize_utterance
from ivkit.pipeline import Verifier
from ivkit.pipeline import adapt as adapt_model

VERSION1 = Path(__file__).parents[2] / "version1"


@pytest.fixture
def adapt(ivkit, demo_run, tmp_path, monkeypatch):
    """The command, with fewer simulated recordings to save time. The tests of the guard do not use this."""
    monkeypatch.setattr("ivkit.pipeline.training.adaptation.COPIES", 432)

    def run(reference, *options, model=demo_run / "model.npz"):
        return ivkit("adapt", model, reference, "-o", tmp_path / "adapted.npz", *options)

    return run


def first_speakers(strangers, count, folder):
    for speaker in sorted(strangers.iterdir())[:count]:
        shutil.copytree(speaker, folder / speaker.name)
    return folder


def test_adapting_to_a_band_lowers_cllr_for_other_speakers_in_it(adapt, demo_run, strangers, tmp_path):
    bands = ("--known-band", "500-2500", "--questioned-band", "500-2500")
    result = adapt(strangers, *bands, "--report", tmp_path / "validation.html")
    page = (tmp_path / "validation.html").read_text()
    for text in ("20 speakers", "BandLimit", "Cllr", "sexes were not given"):
        assert text in result.out
        assert text in page
    assert hashlib.sha256((tmp_path / "adapted.npz").read_bytes()).hexdigest() in page

    others = [
        synthesize_utterance(speaker, session, 0, seconds=3, sample_rate=8000, seed=8)
        for speaker in range(15)
        for session in range(2)
    ]
    audio, costs = [limit_band(each, 8000, 500, 2500, 6) for each in others], []
    for model in map(Verifier.load, (demo_run / "model.npz", tmp_path / "adapted.npz")):
        embedded = model.embed(audio)
        llrs = model.score(model.enroll(embedded[range(0, 30, 2)], [1] * 15), embedded[range(1, 30, 2)])
        costs.append(cllr(llrs.ravel(), np.eye(15, dtype=bool).ravel()))
    assert costs[1] < min(costs[0], 0.9)
    assert (model.calibration.adapted, model.fingerprint) == (True, Verifier.load(demo_run / "model.npz").fingerprint)


@pytest.fixture(scope="module")
def before_and_after(demo_run, strangers):
    """A model, and what adapting makes of it on speech like its training speech."""
    model = Verifier.load(demo_run / "model.npz")
    return model, adapt_model(model, strangers)


@pytest.fixture(scope="module")
def others():
    return [synthesize_utterance(each // 3, each % 3, 0, seconds=3, seed=8) for each in range(75)]


def test_speakers_like_the_training_speakers_leave_the_model_as_good_as_it_was(before_and_after, others):
    before, after = (cllr(*all_pairs(model, others)) for model in before_and_after)
    assert after <= before + 0.03 < 0.6
    assert not [caution for caution in before_and_after[1].cautions if "one person" in caution]


@pytest.mark.parametrize("channel", ["hum", "whistle", "horn"])
def test_an_adapted_model_keeps_its_guard_against_other_channels(before_and_after, others, channel):
    assert faults(*all_pairs(before_and_after[1], through(channel, others))) == []


def test_one_file_under_two_names_makes_them_one_person(adapt, strangers, tmp_path):
    reference = first_speakers(strangers, 14, tmp_path / "reference")
    (reference / "alias/day").mkdir(parents=True)
    for number, path in enumerate(sorted(reference.glob("speaker003/*/*.wav"))[:2]):
        soundfile.write(reference / f"alias/day/{number}.flac", read_audio(path, sample_rate=8000)[800:] / 2, 8000)
    out = adapt(reference).out
    assert ("alias = speaker003" in out, "2 repeated" in out, "The 14 speakers" in out) == (True, True, True)


def write_one_voice(folder, names):
    """Other recordings of the first of the `strangers`, under each of some names."""
    for number, name in enumerate(names):
        for session in range(3):
            (folder / name / str(session)).mkdir(parents=True)
            samples = synthesize_utterance(0, session, 1 + number, seconds=3, seed=7)
            soundfile.write(folder / name / f"{session}/0.wav", samples, 8000)
    return folder


def test_one_voice_under_two_names_is_one_person(adapt, strangers, tmp_path):
    out = adapt(write_one_voice(first_speakers(strangers, 20, tmp_path / "reference"), ["alias"])).out
    assert "alias = speaker000" in out and "The 20 speakers" in out


def test_one_person_under_twenty_names_gives_no_model(adapt, tmp_path):
    result = adapt(write_one_voice(tmp_path / "reference", [f"name{number}" for number in range(20)]))
    assert (result.status, "count as one person" in result.err) == (2, True)


def test_each_side_has_its_own_options(adapt, strangers, tmp_path):
    soundfile.write(tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.1, 40_000), 8000)
    noise = ("--questioned-noise", tmp_path / "hiss.wav", "--questioned-snr", 20)
    result = adapt(strangers, "--known-codec", "mulaw", *noise, "--questioned-seconds", 2)
    assert "known side: Codec (name mulaw)" in result.out
    assert "questioned side: Crop (seconds 2.0); AddNoise (files ['hiss.wav'], snr_db 20.0)" in result.out
    assert Verifier.load(tmp_path / "adapted.npz").calibration.reach[1] <= 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--known-band", "300"], "--known-band cannot be"),
        (["--known-band", "3400-300"], "band"),
        (["--questioned-codec", "amr"], "--questioned-codec cannot be"),
        (["--questioned-seconds", "0"], "--questioned-seconds cannot be"),
        (["--known-snr", "10"], "together"),
        (["--known-snr", "10", "--known-noise", "absent.wav"], "absent.wav"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(adapt, strangers, tmp_path, options, message):
    result = adapt(strangers, *options)
    assert (result.status, message in result.err, (tmp_path / "adapted.npz").exists()) == (2, True, False)


@pytest.mark.parametrize("kind", ["baseline", "gmm-ubm", "pooled", "network"])
def test_version_1_models_and_bare_networks_become_models_with_a_case_report(adapt, ivkit, strangers, tmp_path, kind):
    model = tmp_path / "network.onnx" if kind == "network" else VERSION1 / f"{kind}.npz"
    if kind == "network":
        write_network(model)
    result = adapt(strangers, model=model)
    assert result.status == 0, result.err
    first, second = sorted(strangers.rglob("*.wav"))[:2]
    answer = json.loads(ivkit("verify", tmp_path / "adapted.npz", "--enroll", first, "--test", second, "--json").out)
    assert answer["decision"]
    assert not [caution for caution in answer["cautions"] if "ivkit 0.1" in caution or "similarity" in caution]
    assert Verifier.load(tmp_path / "adapted.npz").calibration.adapted


def test_too_few_speakers_are_refused_and_few_are_a_caution(adapt, strangers, tmp_path):
    result = adapt(first_speakers(strangers, 7, tmp_path / "seven"))
    assert (result.status, "has 7 speakers" in result.err) == (2, True)
    assert "only 14 speakers" in adapt(first_speakers(strangers, 14, tmp_path / "fourteen")).out


@pytest.mark.parametrize("options", [[], ["--known-seconds", 2]])
def test_a_repeated_recording_is_no_second_recording(adapt, strangers, tmp_path, options):
    for path in sorted(strangers.glob("*/session00/*.wav"))[:10]:
        (folder := tmp_path / "reference" / path.parts[-3]).mkdir(parents=True)
        shutil.copy(path, folder / "first.wav")
        soundfile.write(folder / "second.ogg", read_audio(path, sample_rate=8000)[500:] / 2, 8000)
    result = adapt(tmp_path / "reference", *options)
    assert (result.status, "has 0 speakers with two different" in result.err) == (2, True)


def test_repeated_and_unusable_recordings_are_counted(adapt, strangers, tmp_path):
    reference = first_speakers(strangers, 14, tmp_path / "reference")
    shutil.copytree(reference / "speaker000/session00", reference / "speaker000/session09")
    (reference / "speaker001/session00/00.wav").write_text("not audio")
    assert "speaker001/session00/00.wav" in adapt(reference).err
    out = adapt(reference, "--missing", "skip").out
    assert ("1 repeated" in out, "1 unusable" in out) == (True, True)


def test_speaker_labels_that_mean_nothing_give_no_model(adapt, strangers, tmp_path):
    paths = sorted(strangers.rglob("*.wav"))
    (tmp_path / "mixed.csv").write_text("path,speaker\n" + "".join(f"{p},s{n % 20}\n" for n, p in enumerate(paths)))
    result = adapt(tmp_path / "mixed.csv")
    assert (result.status, "Check the speaker labels" in result.err) == (2, True)
