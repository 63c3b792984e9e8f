import csv
import io
import os
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from ivkit.features import active_level, add_noise, synthesize_utterance
from ivkit.pipeline.cli import main
from ivkit.pipeline.commands import add_noise as command

MIX = ("--noise", "noise.wav", "--snr", 6)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for speaker, name in enumerate(("a.wav", "b, é.wav")):
        soundfile.write(name, synthesize_utterance(speaker, 0, 0, seconds=2), 8000)
    soundfile.write("noise.wav", np.random.default_rng(0).normal(0, 0.1, 80000), 8000)
    soundfile.write("silent.wav", np.zeros(16000), 8000)


def samples(path):
    return soundfile.read(path, dtype="float32")[0]


@pytest.mark.parametrize("output", ["out.wav", "new/out.FLAC", "out.sph"])
def test_one_file_is_mixed_as_the_function_mixes_it(ivkit, output):
    result = ivkit("add-noise", "a.wav", output, *MIX, "--offset", 100, "--filter", "irs", "--weighting", "a")
    options = {"snr_db": 6, "offset": 100, "output_filter": "irs", "weighting": "a"}
    expected = add_noise(samples("a.wav"), samples("noise.wav"), 8000, **options)
    assert result.status == 0 and "snr_db=6.0 offset=100" in result.out
    np.testing.assert_allclose(samples(output), expected.samples, atol=0.51 / 32768)


def test_command_matches_fant(ivkit, data):
    mix = ("--noise", data / "noise/babble/babble_1.flac", "--snr", 6, "--offset", 8000)
    assert ivkit("add-noise", data / "formats/fant_clean.flac", "out.wav", *mix).status == 0
    np.testing.assert_allclose(samples("out.wav"), samples(data / "formats/fant_6db.flac"), atol=1e-3)


def test_list_gives_what_single_files_give_and_logs_it(ivkit):
    Path("in.txt").write_text("b, é.wav\r\n\r\na.wav\r\n", encoding="utf-8-sig")
    Path("out.txt").write_text("=1.wav\n2.wav\n")
    assert ivkit("add-noise", "in.txt", "out.txt", "--list", *MIX, "--snr-range", 9, "--log", "log.csv").status == 0
    assert ivkit("add-noise", "a.wav", "alone.wav", *MIX, "--snr-range", 9).status == 0
    np.testing.assert_array_equal(samples("2.wav"), samples("alone.wav"))
    first, second = csv.DictReader(Path("log.csv").read_text(encoding="utf-8").splitlines())
    assert (first["input"], first["output"]) == ("b, é.wav", "'=1.wav")
    assert first["offset"] != second["offset"] and 6 <= float(first["snr_db"]) <= 15


def test_offsets_come_from_a_file(ivkit):
    Path("offsets.txt").write_text("1234\n")
    assert "offset=1234" in ivkit("add-noise", "a.wav", "out.wav", *MIX, "--offsets", "offsets.txt").out


@pytest.mark.parametrize("rate", [4000, 44100])
def test_noise_at_another_rate_is_resampled(ivkit, rate):
    soundfile.write("noise.wav", 0.3 * np.sin(2 * np.pi * 1000 * np.arange(5 * rate) / rate), rate)
    assert ivkit("add-noise", "a.wav", "out.wav", *MIX).status == 0
    assert np.abs(np.fft.rfft(samples("out.wav") - samples("a.wav"))).argmax() == 2000


def test_headerless_speech_is_levelled_without_noise(ivkit):
    soundfile.read("a.wav", dtype="int16")[0].tofile("a.raw")
    assert ivkit("add-noise", "a.raw", "out.raw", "--raw-rate", 8000, "--level", -30, "--weighting", "flat").status == 0
    assert active_level(np.fromfile("out.raw", "<i2") / 32768, 8000) == pytest.approx(-30, abs=0.1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("silent.wav", "out.wav", *MIX), "silent.wav with noise.wav: the speech is digital silence"),
        (("a.wav", "out.wav", "--noise", "silent.wav", "--snr", 6), "silent.wav: the noise from sample 0 is digital"),
        (("a.wav", "new/../a.wav", *MIX), "also an input"),
        (("a.wav", "noise.wav", *MIX), "also an input"),
        (("a.wav", "out.wav", *MIX, "--log", "a.wav"), "also an input"),
        (("a.wav", "out.wav", *MIX, "--log", "out.wav"), "also another output"),
        (("a.wav", "out.mp3", *MIX), "cannot write this format"),
        (("gone.wav", "out.wav", *MIX), "gone.wav: no such file"),
        (("a.wav", "out.wav", "--noise", "noise.wav"), "--snr"),
        (("a.wav", "out.wav", *MIX, "--filter", "gsm"), "no filter 'gsm'"),
        (("two.txt", "one.txt", "--list", *MIX), "one.txt has 1 lines for 2 inputs"),
        (("two.txt", "two.txt", "--list", *MIX), "also an input"),
        (("a.wav", "out.wav", *MIX, "--offsets", "one.txt"), "whole number"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(ivkit, arguments, cause):
    Path("one.txt").write_text("out.wav\n")
    Path("two.txt").write_text("a.wav\nnoise.wav\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = ivkit("add-noise", *arguments)
    assert result.status == 2 and cause in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_files_are_told_apart_where_every_inode_is_zero(ivkit, monkeypatch):
    stat = os.stat

    def without_inode(path, **options):
        status = stat(path, **options)
        return os.stat_result((status[0], 0, 0, *status[3:]))

    monkeypatch.setattr(os, "stat", without_inode)
    command._check_paths([Path("a.wav"), Path("noise.wav")], [Path("silent.wav")], None)
    assert "also an input" in ivkit("add-noise", "a.wav", "./a.wav", *MIX).err


def test_outputs_that_differ_only_in_case_are_one_file_on_macos(ivkit, monkeypatch):
    monkeypatch.setattr(command, "sys", SimpleNamespace(platform="darwin"))
    Path("in.txt").write_text("a.wav\nnoise.wav\n")
    Path("out.txt").write_text("x.wav\nX.wav\n")
    assert "also another output" in ivkit("add-noise", "in.txt", "out.txt", "--list", *MIX).err


def test_log_does_not_replace_another_kind_of_file(ivkit):
    Path("list.csv").write_text("path,speaker\na.wav,ann\n")
    assert ivkit("add-noise", "a.wav", "out.wav", *MIX, "--log", "list.csv").status == 2
    assert Path("list.csv").read_text() == "path,speaker\na.wav,ann\n"


def test_speech_may_come_through_a_pipe(ivkit):
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[Path("a.wav").read_bytes()], daemon=True).start()
    for source, output in (("pipe", "1.wav"), ("a.wav", "2.wav")):
        assert ivkit("add-noise", source, output, *MIX).status == 0
    np.testing.assert_array_equal(samples("1.wav"), samples("2.wav"))


def test_name_that_a_windows_code_page_lacks_is_still_printed(monkeypatch):
    monkeypatch.setattr(sys, "stdout", redirected := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    with pytest.raises(SystemExit) as stop:
        main(["add-noise", "a.wav", "Ω.wav", "--filter", "irs"])
    assert not stop.value.code
    assert redirected.buffer.getvalue().startswith(rb"a.wav -> \u03a9.wav")
