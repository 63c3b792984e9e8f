import io
import subprocess
import sys

import av
import numpy as np
import pytest
import soundfile

from ivkit.errors import InputError
from ivkit.features import AUDIO_SUFFIXES, audio_info, read_audio, resample, synthesize_utterance

# By name: FFmpeg's container, encoder and options, the rate, and whether it is written through a pipe.
RECORDERS = {
    "tagged.mp3": ("mp3", "libmp3lame", {}, 44100, False),
    "piped.mp3": ("mp3", "libmp3lame", {}, 48000, True),
    "phone.m4a": ("ipod", "aac", {}, 16000, False),
    "streamable.m4a": ("ipod", "alac", {"movflags": "faststart"}, 16000, False),
    "safari.mp4": ("mp4", "aac", {"movflags": "frag_keyframe+empty_moov"}, 48000, True),
    "phone.3gp": ("3gp", "aac", {}, 8000, False),
    "raw.aac": ("adts", "aac", {}, 16000, True),
    "browser.webm": ("webm", "libopus", {"live": "1"}, 48000, True),
    "saved.webm": ("webm", "libopus", {}, 16000, False),
    "lossless.mka": ("matroska", "flac", {}, 8000, False),
    "lossless.oga": ("ogg", "flac", {}, 8000, False),
    "message.opus": ("ogg", "libopus", {}, 16000, True),
    "piped.flac": ("flac", "flac", {}, 8000, True),
    "dictation.wma": ("asf", "wmav2", {}, 16000, False),
    "g722.wav": ("wav", "g722", {}, 16000, False),
    "mp3.wav": ("wav", "libmp3lame", {}, 8000, False),
    "film.avi": ("avi", "pcm_s16le", {}, 8000, False),
}


@pytest.fixture(autouse=True)
def no_programs(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.fixture(scope="module")
def speech():
    return synthesize_utterance(0, 0, 0, seconds=2)


@pytest.fixture
def wav(tmp_path, speech):
    soundfile.write(tmp_path / "a.wav", speech, 8000, "PCM_16")
    return tmp_path / "a.wav"


def read(path, **options):
    return read_audio(path, sample_rate=8000, **options)


class Pipe:
    def __init__(self, file):
        self.write = file.write


def record(path, speech, container, encoder, options, rate, piped, tracks=1):
    with (
        path.open("wb") as file,
        av.open(Pipe(file) if piped else str(path), "w", container, container_options=options) as output,
    ):
        streams = [output.add_stream(encoder, rate, layout="mono", bit_rate=32000) for _ in range(tracks)]
        for stream in streams:
            if path.name == "piped.mp3":  # A variable bit rate, which misleads a guess from the first frame.
                stream.codec_context.options = {"flags": "+qscale", "global_quality": "472"}
        for stream in streams:
            frame = av.AudioFrame.from_ndarray(resample(speech, 8000, rate)[None], "flt", "mono")
            frame.sample_rate, frame.pts = rate, 0
            output.mux([*stream.encode(frame), *stream.encode(None)])
    return path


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


def test_shorten_sphere_is_decoded_exactly(tmp_path, wav):
    (tmp_path / "a.sph").write_bytes(shorten_sphere(soundfile.read(wav, dtype="int16")[0]))
    np.testing.assert_array_equal(read(tmp_path / "a.sph"), read(wav))


def test_shorten_mulaw_sphere_asks_for_sph2pipe_and_uses_it(tmp_path, wav):
    (tmp_path / "a.sph").write_bytes(shorten_sphere(np.arange(250)).replace(b"-s26 pcm,", b"-s27 ulaw,"))
    with pytest.raises(InputError, match=r"a\.sph: shorten.*sph2pipe") as refusal:
        read(tmp_path / "a.sph")
    assert "ffmpeg" not in str(refusal.value)
    (tmp_path / "sph2pipe").write_text(f"#!/bin/sh\n/bin/cat '{wav}'\n")
    (tmp_path / "sph2pipe").chmod(0o755)
    np.testing.assert_array_equal(read(tmp_path / "a.sph"), read(wav))


@pytest.mark.parametrize("name", RECORDERS)
def test_what_recorders_save_is_read_whole_and_in_segments(tmp_path, speech, name):
    path = record(tmp_path / name, speech, *RECORDERS[name])
    samples = read(path)
    assert path.suffix in AUDIO_SUFFIXES
    assert len(speech) - 200 <= len(samples) <= len(speech) + 2000
    assert np.correlate(np.pad(samples, 1200)[:8000], speech[:4000]).max() > 0.7 * speech[:4000] @ speech[:4000]
    assert audio_info(path) == (RECORDERS[name][3], 1, pytest.approx(len(samples) / 8000, abs=1e-3))
    np.testing.assert_array_equal(read(io.BytesIO(path.read_bytes())), samples)
    np.testing.assert_allclose(read(path, start=1, end=1.5)[400:-400], samples[8400:11600], atol=5e-3)


def test_mp3_without_a_length_is_read_past_libsndfiles_guess(tmp_path, speech):
    loud_start = np.concatenate([np.random.default_rng(0).normal(0, 0.2, 2000), 0.01 * speech])
    path = record(tmp_path / "piped.mp3", loud_start, *RECORDERS["piped.mp3"])
    assert soundfile.info(path).duration < 2
    assert audio_info(path).duration_s == pytest.approx(2.25, abs=0.1)


@pytest.mark.parametrize("name", [name for name in RECORDERS if name != "piped.mp3"])
def test_what_recorders_save_is_named_when_cut_in_half(tmp_path, speech, name):
    path = record(tmp_path / name, speech, *RECORDERS[name])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=f"{name}: cut off"):
        read(path)


@pytest.mark.parametrize("name", ["tagged.mp3", "message.opus"])
def test_files_joined_end_to_end_are_read_whole(tmp_path, speech, name):
    content = record(tmp_path / name, speech, *RECORDERS[name]).read_bytes()
    assert len(read(io.BytesIO(2 * content))) == pytest.approx(2 * len(speech), abs=600)


@pytest.mark.parametrize("tail", [b"TAG" + bytes(125), b"APETAGEX" + bytes(range(200)) * 9, bytes(9000)], ids=len)
def test_tags_and_padding_after_the_audio_change_nothing(tmp_path, wav, speech, tail):
    for path in wav, record(tmp_path / "a.mp3", speech, *RECORDERS["tagged.mp3"]):
        np.testing.assert_array_equal(read(io.BytesIO(path.read_bytes() + tail))[:15000], read(path)[:15000])


def test_wav_that_goes_on_past_its_header_is_named(wav):
    with pytest.raises(InputError, match="header covers only 50%"):
        read(io.BytesIO(2 * wav.read_bytes()))


def test_second_audio_track_is_not_dropped(tmp_path, speech):
    with pytest.raises(InputError, match="2 audio tracks"):
        read(record(tmp_path / "call.m4a", speech, *RECORDERS["phone.m4a"], tracks=2))


@pytest.mark.parametrize("coding", ["GSM610", "G721_32", "IMA_ADPCM"])
def test_segments_of_a_telephone_wav_follow_the_file_when_it_changes(tmp_path, speech, coding):
    path = tmp_path / "a.wav"
    for samples in speech, speech[:3000:-1]:
        soundfile.write(path, samples, 8000, coding)
        for start in 0.5, 1:
            np.testing.assert_array_equal(read(path, start=start, end=1.5), read(path)[int(8000 * start) : 12000])


@pytest.mark.parametrize("suffix", [".m3u8", ".ffconcat", ".mp3"])
@pytest.mark.parametrize(
    "text",
    ["ffconcat version 1.0\nfile raw.aac\n", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nraw.aac\n#EXT-X-ENDLIST\n"],
    ids=["script", "playlist"],
)
def test_file_cannot_make_the_decoder_open_another(tmp_path, monkeypatch, speech, text, suffix):
    monkeypatch.chdir(tmp_path)
    record(tmp_path / "raw.aac", speech, *RECORDERS["raw.aac"])
    (tmp_path / f"list{suffix}").write_text(text)
    with pytest.raises(InputError, match="not audio"):
        read(f"list{suffix}")


def test_lossless_and_ogg_files_do_not_load_ffmpeg_and_keep_libsndfiles_samples(tmp_path, wav, speech):
    soundfile.write(tmp_path / "a.flac", speech, 8000)
    soundfile.write(tmp_path / "a.opus", speech, 8000, "OPUS", format="OGG")
    program = """
import sys, soundfile
from ivkit.features import read_audio
for name in sys.argv[1:]:
    assert (read_audio(name, sample_rate=8000) == soundfile.read(name, dtype="float32")[0]).all()
assert "av" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program, wav, tmp_path / "a.flac", tmp_path / "a.opus"], check=True)


@pytest.mark.parametrize("name", ["tagged.mp3", "phone.m4a", "browser.webm", "lossless.oga", "g722.wav"])
def test_damaged_compressed_files_give_samples_or_a_named_error(tmp_path, speech, name):
    rng, whole = np.random.default_rng(0), record(tmp_path / name, speech[:2000], *RECORDERS[name]).read_bytes()
    for _ in range(40):
        content = np.frombuffer(whole, np.uint8).copy()
        content[rng.integers(len(content), size=3)] = rng.integers(256, size=3)
        try:
            assert np.isfinite(read(io.BytesIO(content.tobytes()), side=0)).all()
        except InputError as error:
            assert str(error).startswith("audio stream: ")


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_wav_with_a_placeholder_length_is_read_whole(wav, size):
    expected, content = read(wav), bytearray(wav.read_bytes())
    content[4:8] = content[40:44] = size.to_bytes(4, "little")
    wav.write_bytes(content)
    np.testing.assert_array_equal(read(wav), expected)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.sph", "a.aiff", "a.au", "a.caf", "a.w64", "a.rf64", "a.ogg"])
def test_cut_off_file_is_named(tmp_path, speech, name):
    path = tmp_path / name
    soundfile.write(path, speech, 8000, format="NIST" if name == "a.sph" else None)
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
    np.testing.assert_array_equal(read(wav, start=1, end=2.45), read(wav)[8000:])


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
