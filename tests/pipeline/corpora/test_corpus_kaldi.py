import random
import struct
from contextlib import suppress

import numpy as np
import pytest
from corpus_files import touch, write_files, write_noise

from ivkit.errors import InputError
from ivkit.features import add_deltas
from ivkit.pipeline.corpora import (
    Source,
    durations,
    join_utterances,
    read_corpus,
    sources,
    with_protocol,
    with_role,
    write_manifest,
)
from ivkit.pipeline.corpora.wav_scp import parse_conversion
from ivkit.pipeline.formats.kaldi import encode_array

LISTS = {
    "train/wav.scp": "t1 wav/t 1.wav\nt2 flac -c -d -s wav/t2.flac |\n",
    "train/utt2spk": "t1 tom\nt2 tim\n",
    "eval/wav.scp": "r1 sph2pipe -f wav -p -c 2 wav/r1.sph |\nr2 wav/r2.wav\n",
    "eval/segments": "a1 r1 0 1.5\na2 r2 0.5 -1\nb1 r2 2 3\n",
    "eval/utt2spk": "a1 ann\na2 ann\nb1 bea\n",
    "eval/spk2gender": "ann f\nbea f\n",
    "enroll": "ann a1\n",
    "trials": "ann a2 target\nann b1 nontarget\n",
}


def kaldi(root, **changes):
    touch(root, "wav/t 1.wav", "wav/t2.flac", "wav/r1.sph", "wav/r2.wav")
    return write_files(root, {name: text for name, text in (LISTS | changes).items() if text is not None})


def test_lists_give_clips_roles_and_the_protocol(tmp_path):
    corpus = read_corpus(kaldi(tmp_path))
    table = corpus.utterances
    assert table["id", "side", "start", "end", "sex"].rows()[:3] == [
        ("a1", 1, 0.0, 1.5, "f"),
        ("a2", None, 0.5, None, "f"),
        ("b1", None, 2.0, 3.0, "f"),
    ]
    assert with_role(table, "ubm")["path"].to_list() == [f"{tmp_path}/wav/t 1.wav", f"{tmp_path}/wav/t2.flac"]
    assert table["roles"].to_list()[:3] == [["enroll"], ["test"], ["test"]]
    assert table["session"].n_unique() == 5
    assert corpus.protocol.enroll == {"ann": ["a1"]}
    assert corpus.protocol.trials.rows() == [("ann", "a2", True), ("ann", "b1", False)]
    assert corpus.notes == []


@pytest.mark.parametrize(
    "changes",
    [
        {name: "\ufeff" + "\r\n\r\n".join(reversed(text.splitlines())) for name, text in LISTS.items()},
        {"trials": "ann\tb1\tNONTARGET\nann\ta2\tTarget\n", "eval/spk2gender": "ann F\nbea Female\n"},
        {"trials": "ann a2\nann b1\n"},
        {"enroll": None},
        {"eval/utt2spk": None, "eval/spk2utt": "ann a1 a2\nbea b1\n"},
    ],
    ids=["windows and reversed", "case and tabs", "unlabelled", "speaker as model", "spk2utt"],
)
def test_other_spellings_give_the_same_corpus(tmp_path, changes):
    clean, other = read_corpus(kaldi(tmp_path / "a")), read_corpus(kaldi(tmp_path / "b", **changes))
    assert other.utterances.drop("path").equals(clean.utterances.drop("path"))
    assert other.protocol.enroll == clean.protocol.enroll
    assert other.protocol.trials.equals(clean.protocol.trials)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("trials", "ann a2 target\nann zz nontarget\n", "trials:2: the test 'zz'"),
        ("trials", "ann a2 target\nzed b1 nontarget\n", "trials:2: the model 'zed' is not in .*enroll"),
        ("trials", "ann a2 target\n", "no non-target"),
        ("enroll", "ann zz\n", "enroll: .*'zz'"),
        ("eval/utt2spk", "a1 ann\na2 ann\n", "utt2spk lacks 'b1'"),
        ("eval/utt2spk", "a1 ann\na1 ann\n", "utt2spk:2: 'a1' is repeated"),
        ("eval/utt2spk", None, "has no utt2spk"),
        ("eval/utt2session", "a1 x\n", "utt2session lacks 'a2', 'b1'"),
        ("eval/spk2gender", "ann w\n", "'ann' has the sex 'w'"),
        ("eval/segments", "a1 r1 2 1\n", "'a1' has 'r1 2 1'"),
        ("eval/segments", "a1 r1 0 nan\n", "'a1' has 'r1 0 nan'"),
        ("eval/segments", "a1 r9 0 1\n", "'r9', which wav.scp lacks"),
        ("train/wav.scp", "t1 x.wav\nt2 y.wav\n", "no such file: .*x.wav.*y.wav"),
        ("train/wav.scp", None, "train has no wav.scp"),
    ],
)
def test_faulty_list_is_named(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read_corpus(kaldi(tmp_path, **{name: text}))


def test_speakers_and_files_in_both_folders_are_reported(tmp_path):
    changes = {"train/wav.scp": "a2 wav/r2.wav\n", "train/segments": "a2 a2 0.5 -1\n", "train/utt2spk": "a2 ann\n"}
    notes = " ".join(read_corpus(kaldi(tmp_path, **changes)).notes)
    assert "share speakers (1: 'ann')" in notes
    assert "share audio (1: 'a2')" in notes


def test_single_folder_reads_its_segments(tmp_path):
    samples = write_noise(tmp_path / "call.wav", channels=2)
    lists = {"wav.scp": "r sox call.wav -t wav - remix 2 |\n", "segments": "u r 0.25 0.5\n", "utt2spk": "u ann\n"}
    corpus = read_corpus(write_files(tmp_path / "data/train", lists))
    assert corpus.protocol is None
    np.testing.assert_array_equal(sources(corpus.utterances)[0].read(8000), samples[2000:4000, 1])


def test_feats_scp_stands_in_for_audio(tmp_path):
    frames = np.arange(6, dtype="<f4").reshape(3, 2)
    (tmp_path / "x.ark").write_bytes(b"u \0BFM " + struct.pack("<bibi", 4, 3, 4, 2) + frames.tobytes())
    write_files(tmp_path, {"feats.scp": "u x.ark:2\n", "utt2spk": "u ann\n", "segments": "u r 5 6\n"})
    [source] = sources(read_corpus(tmp_path).utterances)
    assert source.files() == [f"{tmp_path}/x.ark"]
    np.testing.assert_array_equal(source.read_frames(), frames)
    digests = {f"{tmp_path}/x.ark": "digest"}
    assert source.describe(digests) != Source("v", f"{tmp_path}/x.ark:40").describe(digests)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("/kaldi/tools/sph2pipe -f wav -p -c 1 a.sph", ("a.sph", 0)),
        ("sph2pipe -f wav -p -c 2 a.sph | sox -t wav - -r 16000 -t wav - 2>/dev/null", ("a.sph", 1)),
        ("flac -cds 'a b.flac'", ("a b.flac", None)),
        ("sox a.mp3 -r 8000 -b 16 -c 1 -t wav -", ("a.mp3", None)),
        ("ffmpeg -v 8 -i a.m4a -f wav -acodec pcm_s16le -", ("a.m4a", None)),
        ("cat a.wav", ("a.wav", None)),
        ("sox a.wav -t wav - speed 0.9", None),
        ("sox a.wav -t gsm - | sox -t gsm - -t wav -", None),
        ("sox a.wav -t mp3 - | sox -t mp3 - -t wav -", None),
        ("sox a.wav -e u-law -t wav -", None),
        ("sox a.wav -b 8 -t wav -", None),
        ("sox -t ul a.ul -t wav -", None),
        ("sox a.wav -t wav - remix 1 | sox -t wav - -c 2 -t wav -", None),
        ("ffmpeg -f s16le -i a.pcm -f wav -", None),
        ("ffmpeg -i a.wav -f mp3 - | ffmpeg -i - -f wav -", None),
        ("sph2pipe -u -f wav a.sph", None),
        ("sox -v 0.5 a.wav -t wav -", None),
        ("sox a.wav b.wav -t wav -", None),
        ("sox -t raw -r 8000 a.pcm -t wav -", None),
        ("sph2pipe -t 1:2 a.sph", None),
        ("ffmpeg -i a.wav -af volume=2 -f wav -", None),
        ("ffmpeg -i a.wav -acodec pcm_mulaw -f wav -", None),
        ("flac -cds a.flac | wav-reverberate - -", None),
        ("cat $ROOT/a.wav", None),
        ("cat a.wav; true", None),
        ("cat 'a.wav", None),
        ("", None),
    ],
)
def test_only_plain_conversions_are_read_directly(command, expected):
    conversion = parse_conversion(command)
    assert (conversion and conversion[:2]) == expected


def test_command_runs_only_when_allowed(tmp_path):
    samples, marker = write_noise(tmp_path / "a.wav"), tmp_path / "ran"
    write_files(tmp_path, {"wav.scp": f"u touch {marker}; cat {tmp_path}/a.wav |\n", "utt2spk": "u ann\n"})
    with pytest.raises(InputError, match=r"'u' is the shell command.*--allow-commands"):
        read_corpus(tmp_path)
    table = read_corpus(tmp_path, allow_commands=True).utterances
    write_manifest(tmp_path / "saved.csv", table)
    with pytest.raises(InputError, match=r"saved.csv:2.*--allow-commands"):
        read_corpus(tmp_path / "saved.csv")
    assert not marker.exists()

    [source] = sources(read_corpus(tmp_path / "saved.csv", allow_commands=True).utterances)
    assert source.files() == [f"{tmp_path}/a.wav"]
    np.testing.assert_array_equal(source.read(8000), samples)
    assert durations(table) == [1.0]
    assert marker.exists()


def test_failing_command_is_named(tmp_path):
    write_files(tmp_path, {"wav.scp": "u echo broken >&2; exit 3 |\n", "utt2spk": "u ann\n"})
    with pytest.raises(InputError, match="status 3: broken"):
        sources(read_corpus(tmp_path, allow_commands=True).utterances)[0].read(8000)


def test_damaged_folders_give_a_sound_corpus_or_a_named_error(tmp_path):
    rng, read = random.Random(0), 0
    for _ in range(100):
        name = rng.choice(sorted(LISTS))
        content = LISTS[name].encode()
        at = rng.randrange(len(content))
        insert = rng.choice(
            [b"", b" ", b"\n", b"\0", b"\xff", b"|", b"'", b"-", b"|sox -r", b":1[", b"1e999", b",", b"a1", b"x" * 5000]
        )
        (kaldi(tmp_path) / name).write_bytes(content[:at] + insert + content[at + rng.choice([0, 1, 5, 99]) :])
        with suppress(InputError):
            corpus = with_protocol(read_corpus(tmp_path), 0)
            assert set(corpus.protocol.trials["test"]) <= set(corpus.utterances["id"])
            read += 1
    assert 0 < read < 100


def archive(root, name, arrays):
    """Write `name`.ark, and return the lines of its list."""
    content, lines = b"", ""
    for key, array in arrays.items():
        content += f"{key} ".encode()
        lines += f"{key} {name}.ark:{len(content)}\n"
        content += b"\0B" + encode_array(np.float32(array))
    (root / f"{name}.ark").write_bytes(content)
    return lines


@pytest.mark.parametrize(
    ("pipe", "change"),
    [
        ("sox a.wav -r 16000 -t wav -", "resamples the file from 8000 to 16000 Hz"),
        ("sox a.wav -r 4k -t wav - | sox -t wav - -r 8000 -t wav -", "resamples the file from 8000 to 4000 Hz"),
        ("sox a.wav -t wav - rate 16k", "resamples"),
        ("sox a.wav -c 1 -t wav -", "mixes the file's 2 channel"),
        ("sox a.wav -c 1 -t wav - | sox -t wav - -t wav - remix 1", "mixes"),
        ("ffmpeg -i a.wav -ac 1 -f wav -", "mixes"),
        ("sox a.wav -t gsm - | sox -t gsm - -t wav -", ""),
    ],
)
def test_pipe_that_changes_the_samples_is_run_or_refused_and_never_skipped(tmp_path, monkeypatch, pipe, change):
    write_noise(tmp_path / "a.wav", channels=2)
    output = write_noise(tmp_path / "bin/output.wav", seed=1)
    for name in ("sox", "ffmpeg"):  # Stand-ins, which fail unless they run where the list's paths start.
        write_files(tmp_path, {f"bin/{name}": "#!/bin/sh\n/bin/cat >/dev/null; /bin/cat bin/output.wav\n"})
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    folder = write_files(tmp_path / "data", {"wav.scp": f"u {pipe} |\n", "utt2spk": "u ann\n"})
    with pytest.raises(InputError, match=f"not run.*{change}.*--allow-commands"):
        read_corpus(folder)
    [source] = sources(read_corpus(folder, allow_commands=True).utterances)
    np.testing.assert_array_equal(source.read(8000), output)
    assert source.files() == [f"{tmp_path}/a.wav"]


def test_pipe_that_asks_for_what_the_file_has_is_not_run(tmp_path):
    samples = write_noise(tmp_path / "a.wav", channels=2)
    write_files(tmp_path, {"wav.scp": "u sox a.wav -r 8k -c 1 -b 16 -t wav - remix 2 |\n", "utt2spk": "u ann\n"})
    np.testing.assert_array_equal(sources(read_corpus(tmp_path).utterances)[0].read(8000), samples[:, 1])


def test_command_runs_once_for_the_segments_of_its_recording(tmp_path):
    samples = write_noise(tmp_path / "a.wav")
    lists = {"segments": "u r 0 0.5\nv r 0.5 1.49\n", "utt2spk": "u ann\nv ann\n"}
    write_files(tmp_path, lists | {"wav.scp": "r printf x >>runs$LOG; cat a.wav |\n"})
    parts = [source.read(8000) for source in sources(read_corpus(tmp_path, allow_commands=True).utterances)]
    np.testing.assert_array_equal(np.concatenate(parts), samples)
    assert (tmp_path / "runs").read_text() == "x"


def test_raw_features_get_deltas_lose_their_silence_and_their_mean(tmp_path):
    raw, speech = np.random.default_rng(0).normal(50, 3, (30, 4)), np.arange(30) % 3 > 0
    lists = {
        "feats.scp": archive(tmp_path, "mfcc", {"u": raw, "v": raw, "w": raw}),
        "vad.scp": archive(tmp_path, "vad", {"u": speech, "v": speech[1:], "w": 0 * speech}),
        "utt2spk": "u ann\nv ann\nw ann\n",
    }
    corpus = read_corpus(write_files(tmp_path, lists))
    good, short, silent = sources(corpus.utterances)
    expected = add_deltas(raw)[speech]
    np.testing.assert_allclose(good.read_frames(), expected - expected.mean(axis=0), atol=1e-4)
    assert good.files() == [f"{tmp_path}/mfcc.ark", f"{tmp_path}/vad.ark"]
    assert "are raw" in corpus.notes[0]
    with pytest.raises(InputError, match="29 speech decisions for the 30 frames"):
        short.read_frames()
    with pytest.raises(InputError, match="no frame as speech"):
        silent.read_frames()
    write_manifest(tmp_path / "saved.csv", corpus.utterances)
    assert read_corpus(tmp_path / "saved.csv").utterances.equals(corpus.utterances)
    joined = join_utterances(corpus.utterances.head(1), 1, "long")
    np.testing.assert_array_equal(sources(joined)[0].read_frames(), good.read_frames())


@pytest.mark.parametrize(("name", "dim", "note"), [("raw_mfcc.1", 12, "silence is kept"), ("final", 4, "as they are")])
def test_features_without_speech_decisions_say_how_they_are_used(tmp_path, name, dim, note):
    write_files(tmp_path, {"feats.scp": archive(tmp_path, name, {"u": np.ones((9, 4))}), "utt2spk": "u ann\n"})
    corpus = read_corpus(tmp_path)
    assert sources(corpus.utterances)[0].read_frames().shape == (9, dim)
    assert note in corpus.notes[0]


@pytest.mark.parametrize(
    ("ranges", "part"),
    [("[:,0:2]", np.s_[:, :3]), ("[1:3,2:3]", np.s_[1:4, 2:]), ("[2:7]", np.s_[2:]), ("[1:1,:]", np.s_[1:2])]
    + [(ranges, None) for ranges in ("[0:8]", "[5:6]", "[:,0:4]", "[3:1]", "[1]", "[,]", "[:,:,:]")],
)
def test_ranges_cut_rows_and_columns_as_kaldi_does(tmp_path, ranges, part):
    frames = np.arange(20).reshape(5, 4)
    write_files(tmp_path, {"feats.scp": archive(tmp_path, "x", {"u": frames}).strip() + ranges, "utt2spk": "u ann\n"})
    [source] = sources(read_corpus(tmp_path).utterances)
    if part is None:
        with pytest.raises(InputError, match="does not fit its shape"):
            source.read_frames()
    else:
        np.testing.assert_array_equal(source.read_frames(), frames[part])


def test_nist_key_finds_kaldis_names_for_sides(tmp_path):
    lists = {
        "wav.scp": "x_A wav/r1.sph\nx_B wav/r2.wav\ny_A wav/t2.flac\n",
        "utt2spk": "x_A ann\nx_B bea\ny_A ann\n",
        "enroll": "ann y.sph:A\n",
        "trials": "ann,x.sph,A,target\nann,x.sph,B,nontarget\nann,x.sph,B,nontarget\n",
    }
    corpus = read_corpus(write_files(kaldi(tmp_path), lists))
    assert corpus.protocol.enroll == {"ann": ["y_A"]}
    assert corpus.protocol.trials.rows()[:2] == [("ann", "x_A", True), ("ann", "x_B", False)]
    assert "1 lines repeat" in corpus.notes[0]


def test_recording_that_no_segment_uses_is_counted(tmp_path):
    changes = {"eval/wav.scp": LISTS["eval/wav.scp"] + "r3 wav/t2.flac\n"}
    assert "nothing from 1 recordings of wav.scp: 'r3'" in read_corpus(kaldi(tmp_path, **changes)).notes[0]


def test_random_pipes_are_parsed_or_left_to_the_shell():
    words = [
        "sox",
        "ffmpeg",
        "flac",
        "cat",
        "sph2pipe",
        "-",
        "-",
        "|",
        "-t",
        "-f",
        "wav",
        "wav",
        "-r",
        "-c",
        "-i",
        "-ar",
        "-ac",
        "1",
        "8k",
        "1e9",
        "rate",
        "remix",
        "a.wav",
        "'",
        "pipe:",
    ]
    rng = random.Random(0)
    commands = [" ".join([rng.choice(words[:5]), *rng.choices(words, k=rng.randrange(7))]) for _ in range(5000)]
    assert 0 < sum(parse_conversion(command) is not None for command in commands) < len(commands)
