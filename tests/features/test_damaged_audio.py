"""A file with a hole, or without its end, is named. One that only looks so in its time stamps is read whole."""

import io
import re
from fractions import Fraction
from functools import cache
from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile

from ivkit.errors import InputError
from ivkit.features import read_audio, resample, synthesize_utterance

SECONDS = 12
LOST_S = 0.3  # Damage that stays within a few packets may pass.
FRAGMENTS = {"movflags": "empty_moov", "frag_duration": "1000000"}
# By name: FFmpeg's container, its options, the encoder, the rate, and whether it is written through a pipe.
FORMATS = {
    "webm": ("webm", {}, "libopus", 16000, False),
    "browser.webm": ("webm", {"live": "1", "cluster_time_limit": "30000"}, "libopus", 16000, True),
    "mkv": ("matroska", {}, "aac", 16000, False),
    "wma": ("asf", {}, "wmav2", 16000, False),
    "piped.wma": ("asf", {"packet_size": "8000"}, "wmav2", 16000, True),
    "avi": ("avi", {}, "libmp3lame", 16000, False),
    "pcm.avi": ("avi", {}, "pcm_s16le", 8000, False),
    "flv": ("flv", {}, "aac", 16000, False),
    "mpg": ("mpeg", {}, "mp2", 16000, False),
    "ts": ("mpegts", {}, "mp2", 16000, False),
    "m4a": ("ipod", {}, "aac", 16000, False),
    "opus.mp4": ("mp4", {}, "libopus", 48000, False),
    "browser.mp4": ("mp4", FRAGMENTS, "libopus", 48000, True),
    "mp3": ("mp3", {}, "libmp3lame", 16000, False),
    "piped.mp3": ("mp3", {}, "libmp3lame", 16000, True),
    "aac": ("adts", {}, "aac", 16000, True),
    "opus": ("ogg", {}, "libopus", 16000, True),
    "oga": ("ogg", {}, "flac", 8000, False),
    "flac": ("flac", {}, "flac", 8000, False),
    "piped.flac": ("flac", {}, "flac", 8000, True),
}
STATE_NO_LENGTH = {"browser.webm", "browser.mp4", "piped.wma", "piped.mp3", "piped.flac", "aac", "mpg", "ts"}
STAMPED = ["webm", "browser.webm", "mkv", "wma", "flv", "ts", "opus.mp4", "browser.mp4", "opus"]
VIDEOS = {"browser.webm": "libvpx", "mkv": "mpeg4", "wma": "wmv2", "avi": "mpeg4", "flv": "flv", "opus.mp4": "mpeg4"}


@cache
def write(name, restamp=None, video_s=0):
    """A file's bytes. `restamp` gives each packet of audio a new time in seconds, or None to leave it out."""
    container, options, encoder, rate, piped = FORMATS[name]
    file = io.BytesIO()
    with av.open(SimpleNamespace(write=file.write) if piped else file, "w", container, options=options) as output:
        audio = output.add_stream(encoder, rate, layout="mono", bit_rate=64000)
        packets = pictures(output, VIDEOS[name], video_s) if video_s else []
        speech = resample(synthesize_utterance(0, 0, 0, seconds=SECONDS), 8000, rate)
        for first in range(0, len(speech), rate // 10):
            frame = av.AudioFrame.from_ndarray(speech[None, first : first + rate // 10], "flt", "mono")
            frame.sample_rate, frame.pts, frame.time_base = rate, first, Fraction(1, rate)
            packets += audio.encode(frame)
        packets += audio.encode(None)
        for packet in sorted(packets, key=lambda packet: packet.dts * packet.time_base):
            if restamp and packet.stream is audio:
                if (time := restamp(float(packet.pts * packet.time_base))) is None:
                    continue
                packet.pts = packet.dts = round(time / packet.time_base)
            output.mux(packet)
    return file.getvalue()


def pictures(output, encoder, seconds):
    video, rng, packets = output.add_stream(encoder, 5, width=32, height=32), np.random.default_rng(0), []
    for number in range(5 * seconds):
        frame = av.VideoFrame.from_ndarray(rng.integers(256, size=(32, 32, 3), dtype=np.uint8), "rgb24")
        frame.pts = number
        packets += video.encode(frame)
    return [*packets, *video.encode(None)]


def seconds_of(content):
    return len(read_audio(io.BytesIO(content), sample_rate=8000)) / 8000


def count_refusals(whole, damaged):
    """Each damaged copy must be named, or give all the audio."""
    expected, refused = seconds_of(whole), 0
    assert expected == pytest.approx(SECONDS, abs=0.2)
    for content in damaged:
        try:
            assert seconds_of(content) > expected - LOST_S
        except InputError as error:
            # Noise can also decode as a frame with other channels.
            assert re.match(r"audio stream: (cut off|damaged|its sample rate or channels change)", str(error))
            refused += 1
    return refused


def with_holes(whole, fill):
    for place in 0.15, 0.3, 0.45, 0.6, 0.8:
        for share in 0.005, 0.03, 0.12, 0.35:
            at, size = int(place * len(whole)), int(share * len(whole))
            if at + size < 0.96 * len(whole):
                yield whole[:at] + fill(size) + whole[at + size :]


@pytest.mark.parametrize("fill", ["zeros", "noise"])
@pytest.mark.parametrize("name", FORMATS)
def test_a_hole_is_named(name, fill):
    damaged = with_holes(write(name), bytes if fill == "zeros" else np.random.default_rng(0).bytes)
    assert count_refusals(write(name), damaged) >= 10


@pytest.mark.parametrize("name", VIDEOS)
def test_a_hole_is_named_in_a_video_that_outlasts_its_audio(name):
    whole = write(name, video_s=2 * SECONDS)
    assert count_refusals(whole, with_holes(whole, bytes)) >= 8


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("name", sorted(FORMATS.keys() - STATE_NO_LENGTH))
def test_a_lost_end_is_named_even_if_zeros_stand_in_its_place(name, padded):
    whole = write(name)
    cut = [whole[: int(share * len(whole))] for share in np.linspace(0.15, 0.9, 9)]
    assert count_refusals(whole, [part.ljust(len(whole), b"\0") if padded else part for part in cut]) == 9


def silences(time):
    """Discontinuous transmission: one packet in 0.4 s while nobody talks, and then a while of none."""
    return None if (2 < time < 5 and time % 0.4 > 0.07) or 7 < time < 9 else time


def jitter(time):
    return time + 0.008 + 0.008 * np.sin(1000 * time)


def late(time):
    return time + 100


@pytest.mark.parametrize("name", STAMPED)
def test_gaps_that_a_recorder_left_are_no_holes(name):
    assert seconds_of(write(name, silences)) == pytest.approx(SECONDS - 2 - 3 * 0.33 / 0.4, abs=0.4)


@pytest.mark.parametrize("name", ["webm", "browser.webm", "opus"])
def test_a_hole_is_told_from_the_gaps_around_it(name):
    whole = write(name, silences)
    at = len(whole) // 2
    with pytest.raises(InputError, match="damaged"):
        seconds_of(whole[:at] + bytes(5000) + whole[at + 5000 :])


@pytest.mark.parametrize("restamp", [jitter, late])
@pytest.mark.parametrize("name", STAMPED)
def test_time_stamps_that_waver_or_start_late_are_no_holes(name, restamp):
    assert seconds_of(write(name, restamp)) == pytest.approx(SECONDS, abs=0.2)


@pytest.mark.parametrize("name", VIDEOS)
def test_audio_may_begin_after_its_video(name):
    assert seconds_of(write(name, lambda time: time + 4, 2 * SECONDS)) == pytest.approx(SECONDS, abs=0.2)


@pytest.mark.parametrize("name", ["webm", "browser.webm", "wma", "pcm.avi", "m4a", "mp3", "aac", "opus"])
def test_zeros_after_a_whole_file_are_no_hole(name):
    assert seconds_of(write(name) + bytes(20000)) == pytest.approx(SECONDS, abs=0.2)


@pytest.mark.parametrize("between", [b"", b"TAG" + bytes(125)], ids=len)
@pytest.mark.parametrize("name", ["mp3", "aac", "opus"])
def test_joined_files_are_read_whole_with_a_tag_between_them(name, between):
    assert seconds_of(write(name) + between + write(name)) == pytest.approx(2 * SECONDS, abs=0.4)


def test_a_browsers_pieces_may_end_with_the_first_byte_of_the_next_block():
    assert seconds_of(write("browser.webm") + b"\xa3") == seconds_of(write("browser.webm"))


def test_a_missing_ogg_page_is_named():
    pages = write("opus").split(b"OggS")
    with pytest.raises(InputError, match="damaged"):
        seconds_of(b"OggS".join(pages[:6] + pages[7:]))


def test_a_segment_of_an_ogg_file_with_a_hole_is_named(tmp_path):
    path = tmp_path / "a.ogg"
    soundfile.write(path, synthesize_utterance(0, 0, 0, seconds=SECONDS), 8000)
    content = bytearray(path.read_bytes())
    at = content.index(b"OggS", len(content) // 2) + 400
    content[at : at + 100] = bytes(100)
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"a\.ogg: damaged"):
        read_audio(path, sample_rate=8000, start=4, end=9)
