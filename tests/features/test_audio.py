import io
import shutil
import subprocess

import numpy as np
import pytest
import soundfile

from ivkit.errors import InputError
from ivkit.features import AUDIO_SUFFIXES, audio_info, read_audio, resample, synthesize_utterance

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")


@pytest.fixture(scope="module")
def speech():
    return synthesize_utterance(0, 0, 0, seconds=2)


@pytest.fixture
def wav(tmp_path, speech):
    soundfile.write(tmp_path / "a.wav", speech, 8000, "PCM_16")
    return tmp_path / "a.wav"


def read(path, **options):
    return read_audio(path, sample_rate=8000, **options)


def shorten_sphere(integers):
    """A SPHERE file in the simplest shorten coding: version 2, blocks of 250, no prediction."""

    def rice(value, bits):
        return "0" * (value >> bits) + "1" + format(value % (1 << bits), f"0{bits}b")

    bits = "".join(rice(8, 2) + rice(value, 8) for value in (5, 1, 250, 0, 0, 0))
    for block in integers.reshape(-1, 250).tolist():
        bits += rice(0, 2) + rice(12, 3) + "".join(rice(2 * x if x >= 0 else -2 * x - 1, 13) for x in block)
    bits += rice(4, 2)
    bits += "0" * (-len(bits) % 32)
    header = (
        f"NIST_1A\n   1024\nsample_count -i {len(integers)}\nsample_n_bytes -i 2\nchannel_count -i 1\n"
        "sample_byte_format -s2 01\nsample_rate -i 8000\nsample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    )
    return header.encode().ljust(1024) + b"ajkg\x02" + int(bits, 2).to_bytes(len(bits) // 8, "big")


@pytest.mark.parametrize(
    ("name", "container", "coding"),
    [
        ("a.WAV", "WAV", "PCM_16"),
        ("é b.wav", "WAV", "FLOAT"),
        ("a.Flac", "FLAC", "PCM_24"),
        ("a.ogg", "OGG", "VORBIS"),
        ("a.opus", "OGG", "OPUS"),
        ("a.MP3", "MP3", "MPEG_LAYER_III"),
        ("a.sph", "NIST", "PCM_16"),
        ("a.SPH", "NIST", "ULAW"),
        ("a.sph", "NIST", "ALAW"),
        ("a.wav", "NIST", "PCM_16"),
    ],
)
def test_every_format_is_read_from_a_path_and_from_a_stream(tmp_path, speech, name, container, coding):
    path = tmp_path / name
    soundfile.write(path, speech, 8000, coding, format=container)
    samples = read(path)
    assert path.suffix.lower() in AUDIO_SUFFIXES
    assert samples.dtype == np.float32
    assert np.corrcoef(samples[: len(speech)], speech)[0, 1] > (0.8 if container in ("MP3", "OGG") else 0.999)
    np.testing.assert_allclose(read(io.BytesIO(path.read_bytes())), samples, atol=1e-6)


@needs_ffmpeg
def test_shorten_sphere_is_decoded_exactly(tmp_path, wav):
    (tmp_path / "a.sph").write_bytes(shorten_sphere(soundfile.read(wav, dtype="int16")[0]))
    np.testing.assert_array_equal(read(tmp_path / "a.sph"), read(wav))


def test_shorten_sphere_without_a_decoder_says_what_to_install(tmp_path, monkeypatch):
    (tmp_path / "a.sph").write_bytes(shorten_sphere(np.arange(250)))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"a\.sph: shorten.*Install sph2pipe or ffmpeg"):
        read(tmp_path / "a.sph")


@needs_ffmpeg
@pytest.mark.parametrize("container", ["wav", "flac"])
def test_audio_that_ffmpeg_wrote_to_a_pipe_is_read_whole(wav, container):
    piped = subprocess.run(["ffmpeg", "-nostdin", "-i", wav, "-f", container, "-"], capture_output=True, check=True)
    np.testing.assert_array_equal(read(io.BytesIO(piped.stdout)), read(wav))


@needs_ffmpeg
def test_m4a_is_read_through_ffmpeg(tmp_path, wav, speech):
    subprocess.run(["ffmpeg", "-nostdin", "-i", wav, tmp_path / "a.m4a"], capture_output=True, check=True)
    assert np.corrcoef(read(tmp_path / "a.m4a")[: len(speech)], speech)[0, 1] > 0.9


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_wav_with_a_placeholder_length_is_read_whole(wav, size):
    expected, content = read(wav), bytearray(wav.read_bytes())
    content[4:8] = content[40:44] = size.to_bytes(4, "little")
    wav.write_bytes(content)
    np.testing.assert_array_equal(read(wav), expected)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.sph"])
def test_cut_off_file_is_named(tmp_path, speech, name):
    path = tmp_path / name
    soundfile.write(path, speech, 8000, "PCM_16", format="NIST" if name == "a.sph" else None)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=f"{name}: cut off"):
        read(path)


def test_higher_rate_is_resampled_and_lower_rate_is_named(tmp_path, wav):
    soundfile.write(tmp_path / "b.wav", np.sin(2 * np.pi * 440 * np.arange(44100) / 44100), 44100, "FLOAT")
    expected = np.sin(2 * np.pi * 440 * np.arange(8000) / 8000)
    np.testing.assert_allclose(read(tmp_path / "b.wav")[200:-200], expected[200:-200], atol=1e-3)
    assert audio_info(tmp_path / "b.wav") == (44100, 1, 1.0)
    assert len(resample(expected, 8000, 16000)) == 16000
    with pytest.raises(InputError, match=r"a\.wav: sampled at 8000 Hz, but 16000"):
        read_audio(wav, sample_rate=16000)


def test_near_identical_channels_are_one_signal_and_different_ones_need_a_side(tmp_path, speech):
    path = tmp_path / "a.wav"
    soundfile.write(path, np.column_stack([speech, 0.97 * speech]), 8000, "FLOAT")
    np.testing.assert_array_equal(read(path), speech)
    soundfile.write(path, np.column_stack([speech, speech[::-1]]), 8000, "FLOAT")
    np.testing.assert_array_equal(read(path, side=1), speech[::-1])
    with pytest.raises(InputError, match="2 different channels"):
        read(path)
    with pytest.raises(InputError, match="no side 2"):
        read(path, side=2)


def test_segment_is_cut_and_a_rounded_end_is_accepted(wav):
    np.testing.assert_array_equal(read(wav, start=0.5, end=1.25), read(wav)[4000:10000])
    np.testing.assert_array_equal(read(wav, start=1, end=2.01), read(wav)[8000:])


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [(1, 3, "past the end"), (5, None, "past the end"), (1, 1, "empty"), (-1, 1, "negative"), (np.nan, 1, "empty")],
)
def test_bad_segment_is_named(wav, start, end, cause):
    with pytest.raises(InputError, match=cause):
        read(wav, start=start, end=end)


def test_unusable_files_are_named(tmp_path):
    soundfile.write(tmp_path / "header.wav", np.zeros(0), 8000)
    soundfile.write(tmp_path / "nan.wav", np.array([0.1, np.nan] * 4000), 8000, "FLOAT")
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("not audio at all")
    causes = {"header": "no samples", "empty": "no samples", "nan": "NaN", "text": "not audio", "gone": "no such file"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}.wav: .*{cause}"):
            read(tmp_path / f"{name}.wav")


@pytest.mark.parametrize("container", ["WAV", "FLAC", "NIST"])
def test_damaged_headers_give_samples_or_a_named_error(speech, container):
    rng, whole = np.random.default_rng(0), io.BytesIO()
    soundfile.write(whole, speech[:2000], 8000, "PCM_16", format=container)
    for _ in range(60):
        content = bytearray(whole.getvalue())
        content[rng.integers(150 if container == "NIST" else 44)] = rng.integers(256)
        try:
            assert np.isfinite(read(io.BytesIO(content), side=0)).all()
        except InputError as error:
            assert str(error).startswith("audio stream: ")


def test_third_party_files_open(data):
    assert audio_info(data / "formats/two_channel_pcm.sph") == (8000, 2, 1.0)
    assert len(read(data / "formats/two_channel_pcm.sph", side=1)) == 8000
    wideband = data / "formats/wideband.flac"
    assert len(read(wideband)) == pytest.approx(len(read_audio(wideband, sample_rate=16000)) / 2, abs=1)
