import os
import random
import re
import shutil
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from corpus_files import empty_tree, touch, write_files

from ivkit.errors import InputError
from ivkit.pipeline.corpora import (
    SCHEMA,
    find_audio,
    read_corpus,
    read_utterances,
    sources,
    utterance_id,
    with_protocol,
    with_role,
    write_manifest,
)
from ivkit.pipeline.formats.trials import read_trials, write_trials


def librispeech(root, suffix="flac"):
    chapters = {
        "dev-clean": ["1/10"],
        "train-clean-5": ["2/20"],
        "train-clean-100": ["2/20", "6/60"],
        "test-clean": ["3/30", "3/31", "4/40"],
        "test-other": ["5/50"],
    }
    for subset, folders in chapters.items():
        for folder in folders:
            stem = f"{subset}/{folder}/{folder.replace('/', '-')}"
            touch(root, f"{stem}.trans.txt", *(f"{stem}-{number:04}.{suffix}" for number in range(7)))
    readers = "".join(f"{n}  | {'F' if n == 5 else 'M'} | subset | 8.0 | |CBW|Simon\n" for n in range(1, 7))
    return write_files(root, {"SPEAKERS.TXT": f"; pipe(|) separated\n;ID |SEX| SUBSET\n{readers}"})


def test_librispeech_gives_the_core_protocol(data):
    corpus = read_corpus(data / "LibriSpeech")
    trials = corpus.protocol.trials
    assert (len(corpus.protocol.enroll), trials.height, trials["target"].sum()) == (177, 486_300, 8_704)
    assert with_role(corpus.utterances, "ubm")["speaker"].n_unique() == 68
    assert not any("optimistic" in note for note in corpus.notes)


@pytest.mark.parametrize("suffix", ["flac", "opus"])
def test_librispeech_models_are_chapters_tried_on_other_same_sex_chapters(tmp_path, suffix):
    corpus = read_corpus(librispeech(tmp_path, suffix))
    assert corpus.protocol.enroll["3-30"] == [f"3-30-{number:04}" for number in range(5)]
    tried = corpus.protocol.trials.filter(model="3-30").select(pl.col("test").str.head(4), "target").unique()
    assert sorted(tried.rows()) == [("3-31", True), ("4-40", False)]
    assert set(with_role(corpus.utterances, "plda")["speaker"]) == {"1", "2"}
    assert corpus.utterances.schema == SCHEMA
    assert "not used: train-clean-100" in corpus.notes[0]
    assert len(corpus.notes) == 1 + (suffix == "opus")


def test_larger_training_subset_counts_its_shared_utterances_once(tmp_path):
    plain, larger = read_corpus(librispeech(tmp_path)), read_corpus(tmp_path, train_subsets=["train-clean-100"])
    assert larger.utterances.height == plain.utterances.height + 7
    assert larger.protocol.trials.equals(plain.protocol.trials)


@pytest.mark.parametrize(
    ("subset", "message"),
    [("test-clean", "not a LibriSpeech training subset"), ("train-clean-360", "download.*--subset train-clean-360")],
)
def test_unusable_training_subset_is_named(tmp_path, subset, message):
    with pytest.raises(InputError, match=message):
        read_corpus(librispeech(tmp_path), train_subsets=[subset])


def test_root_one_level_above_librispeech_is_named(tmp_path):
    librispeech(tmp_path / "LibriSpeech")
    with pytest.raises(InputError, match=rf"{re.escape(str(tmp_path))}/LibriSpeech looks like one.*Expected"):
        read_corpus(tmp_path)


def test_one_librispeech_subset_is_a_tree_and_the_notes_point_to_the_root(tmp_path):
    corpus = read_corpus(librispeech(tmp_path) / "test-clean")
    assert corpus.kind == "tree"
    assert "only a part of" in corpus.notes[0]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["notes.txt"], "no audio"),
        (["a.wav", "b.wav", "list.csv"], "no folder for each speaker.*list.csv is a manifest"),
        (["corpus/ann/1.wav", "corpus/bob/1.wav"], "perhaps you mean .*corpus"),
        (["train/ann/day1/1.wav", "test/bob/day1/1.wav"], "below the session level"),
        (["data/wav.scp"], "data looks like one"),
    ],
)
def test_root_one_level_off_is_named_with_the_path_and_the_layouts(tmp_path, files, message):
    with pytest.raises(InputError, match=f"{re.escape(str(tmp_path))} .*{message}.*speaker/.session/.file"):
        read_corpus(touch(tmp_path, *files))


def test_missing_root_is_named(tmp_path):
    with pytest.raises(InputError, match="nowhere does not exist"):
        read_corpus(tmp_path / "nowhere")


def test_strays_are_ignored_and_links_are_followed_once(tmp_path):
    strays = ["ann/._1.wav", "ann/.DS_Store", "ann/1.txt", "__MACOSX/ann/1.wav", ".git/x/1.wav", "ann/wav"]
    root = touch(tmp_path / "corpus", "ann/1.WAV", "exp/cache/CACHEDIR.TAG", "exp/cache/1.wav", *strays)
    (root / "bob").symlink_to(touch(tmp_path / "elsewhere", "1.flac"))
    (root / "ann/loop").symlink_to(root)
    assert find_audio(root) == [root / "ann/1.WAV", root / "bob/1.flac"]
    assert read_corpus(root).utterances["speaker"].to_list() == ["ann", "bob"]


def test_file_name_that_is_not_text_is_named(tmp_path):
    with pytest.raises(InputError, match="not UTF-8"):
        read_corpus(touch(tmp_path, os.fsdecode(b"ann/\xe9.wav")))


def test_awkward_names_give_distinct_identifiers_that_survive_our_lists(tmp_path):
    names = ["a b.wav", "a_b.wav", "a%20b.wav", "a b.flac", "a\tb.wav", "é.1.wav", 'x,"y";.wav', "a\u00a0b.sph"]
    speakers = ["Zoë B", "#1", "=2+2", "007", "7", "null"]
    root = touch(tmp_path / "corpus", *(f"{speaker}/{name}" for speaker in speakers for name in names))
    corpus = with_protocol(read_corpus(root), 0)
    table = corpus.utterances
    assert table["id"].n_unique() == len(names) * len(speakers)
    assert not table["id"].str.contains(r"\s").any()
    assert set(table["speaker"]) == set(speakers)
    assert utterance_id("Zoë B/é.1.wav") == "Zoë%20B/é.1.wav"

    everyone = pl.DataFrame({"model": table["id"], "test": table["id"].reverse(), "target": table["id"] > "a"})
    write_trials(tmp_path / "trials", everyone)
    assert read_trials(tmp_path / "trials").select(everyone.columns).rows() == everyone.rows()
    write_manifest(tmp_path / "saved.csv", table)
    saved = read_corpus(tmp_path / "saved.csv")
    assert saved.utterances.equals(table)
    assert saved.protocol.trials.equals(corpus.protocol.trials)


def test_session_folders_with_the_same_name_stay_apart(tmp_path):
    corpus = read_corpus(empty_tree(tmp_path, [2, 2]))
    assert corpus.has_sessions
    assert corpus.notes == []
    assert corpus.utterances["session"].n_unique() == 4


def test_tree_takes_sexes_from_a_list_and_reports_loose_files(tmp_path):
    corpus = read_corpus(write_files(empty_tree(tmp_path, [1, 1], 1), {"spk2gender": "s00 F\n", "intro.mp3": ""}))
    assert corpus.utterances["sex"].to_list() == ["f", None]
    assert "intro.mp3" in corpus.notes[0]


def test_tree_of_frame_features(tmp_path):
    frames = np.arange(12.0).reshape(4, 3)
    for name in ("ann/1.npy", "bob/1.npy"):
        np.save(touch(tmp_path, name) / name, frames)
    source = sources(read_corpus(tmp_path).utterances)[0]
    assert source.is_frames
    np.testing.assert_array_equal(source.read_frames(), frames.astype(np.float32), strict=True)


def test_voxceleb_trains_on_the_speakers_outside_its_trial_list(tmp_path):
    tested = ["id3/va/00001.wav", "id3/vb/00001.wav", "id4/vc/00001.wav", "id4/vc/00002.wav"]
    touch(tmp_path, "dev/wav/id1/vd/00001.wav", *(f"test/wav/{name}" for name in tested))
    lists = {
        "veri_test2.txt": f"1 {tested[0]} {tested[1]}\n0 {tested[0]} {tested[2]}\n1 {tested[2]} {tested[3]}\n",
        "vox1_meta.csv": "VoxCeleb1 ID\tVGGFace1 ID\tGender\tNationality\tSet\nid1\tA_B\tf\tIreland\tdev\n",
    }
    corpus = read_corpus(write_files(tmp_path, lists))
    assert corpus.protocol.enroll == {tested[0]: [tested[0]], tested[2]: [tested[2]]}
    assert corpus.protocol.trials["target"].to_list() == [True, False, True]
    assert with_role(corpus.utterances, "ubm")["speaker", "sex"].rows() == [("id1", "f")]
    assert "stay within one session (1:" in corpus.notes[-1]

    (tmp_path / "dev/wav/id1/vd/00001.wav").unlink()
    with pytest.raises(InputError, match="none is left to train on"):
        with_protocol(read_corpus(tmp_path), 0)


def test_standard_librispeech_download_trains_on_its_smallest_training_subset(tmp_path):
    shutil.rmtree(librispeech(tmp_path) / "train-clean-5")
    corpus = read_corpus(touch(tmp_path, "train-other-500/1/11/1-11-0000.flac"))
    assert set(with_role(corpus.utterances, "ubm")["subset"]) == {"dev-clean", "train-clean-100"}
    assert "not those of the core protocol" in corpus.notes[0]
    assert "data.train_subsets=train-clean-100,train-other-500" in corpus.notes[1]


def test_librispeech_without_test_subsets_has_its_speakers_split(tmp_path):
    for subset in ("test-clean", "test-other"):
        shutil.rmtree(librispeech(tmp_path) / subset if subset == "test-clean" else tmp_path / subset)
    corpus = read_corpus(tmp_path)
    assert (corpus.protocol, corpus.utterances.height) == (None, 14)


def test_librispeech_counts_copies_and_misnamed_files(tmp_path):
    plain = read_corpus(librispeech(tmp_path))
    corpus = read_corpus(touch(tmp_path, "dev-clean/1/10/1-10-0000.wav", "dev-clean/1/10/extra.flac"))
    assert corpus.utterances.equals(plain.utterances)
    assert "1 files or links that are not named as published: '1/10/extra.flac'" in corpus.notes[1]
    assert "1 second copies" in corpus.notes[2]


def test_every_file_of_a_tree_is_used_or_counted(tmp_path):
    used = [f"ann/{n}.{suffix}" for n, suffix in enumerate(["webm", "aac", "MP4", "caf", "amr", "3gp", "wma", "mkv"])]
    corpus = read_corpus(touch(tmp_path, *used, "bob/1.wav", "bob/1.txt", "bob/2.ds2", "bob/3.ds2", "bob/take4"))
    assert corpus.utterances["id"].to_list() == [*used, "bob/1.wav"]
    assert "Passed over 3 of 12 files that are not named as audio (2 .ds2, 1 without a suffix)" in corpus.notes[0]


@pytest.mark.parametrize("name", ["ann/2.wav", "ann/monday", "carl"])
@pytest.mark.parametrize("target", ["unplugged", "itself"])
def test_broken_link_becomes_an_unusable_utterance(tmp_path, name, target):
    (touch(tmp_path, "ann/1.wav", "bob/1.wav") / name).symlink_to(tmp_path / (name if target == "itself" else target))
    [source] = sources(read_corpus(tmp_path).utterances.filter(id=name))
    with pytest.raises(InputError, match=r"a link to .*, which does not exist"):
        source.read(8000)


def test_converted_copy_in_a_tree_shares_the_session_of_its_original(tmp_path):
    corpus = read_corpus(touch(tmp_path, "ann/1.m4a", "ann/1.wav", "ann/2.wav", "bob/1.wav"))
    assert corpus.utterances["session"].to_list() == ["ann/1.m4a", "ann/1.m4a", "ann/2.wav", "bob/1.wav"]
    assert "2 files differ from another only in their suffix" in corpus.notes[0]


def test_folders_are_told_apart_where_every_inode_is_zero(tmp_path, monkeypatch):
    (empty_tree(tmp_path, [2, 2]) / "s00/day0/loop").symlink_to(tmp_path)
    expected, scandir, stat = find_audio(tmp_path), os.scandir, os.stat

    def as_on_windows(path, **options):
        status = stat(path, **options)
        return os.stat_result((status[0], 0, 0, *status[3:]))

    class Entry(SimpleNamespace):
        def __fspath__(self):
            return self.path

        def stat(self):
            return as_on_windows(self.path)

    @contextmanager
    def listing(folder):
        with scandir(folder) as entries:
            yield [Entry(name=e.name, path=e.path, is_dir=e.is_dir, is_symlink=e.is_symlink) for e in entries]

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", listing)
        patch.setattr(os, "stat", as_on_windows)
        assert find_audio(tmp_path) == expected
    assert len(expected) == 12


def test_sexes_find_folders_whose_accents_macos_has_split(tmp_path):
    corpus = read_corpus(write_files(touch(tmp_path, "Zoe\u0308/1.wav", "bob/1.wav"), {"spk2gender": "Zo\u00eb f\n"}))
    assert corpus.utterances["sex"].to_list() == ["f", None]


def voxceleb2(root):
    stems = [
        f"{part}/aac/id0000{n}/{video * 11}/00001"
        for part, n in [("dev", 1), ("dev", 2), ("test", 3)]
        for video in "ab"
    ]
    touch(root, *(f"{stem}.m4a" for stem in stems), *(f"{stem}.wav" for stem in stems[:3]))
    speakers = "id00001 ,n1 ,m ,dev \r\nid00002 ,n2 ,f ,dev \r\nid00003 ,n3 ,f ,test \r\n"
    return write_files(root, {"vox2_meta.csv": "VoxCeleb2 ID ,VGGFace2 ID ,Gender ,Set \r\n" + speakers})


def test_voxceleb2_uses_each_recording_once_and_holds_out_its_test_set(tmp_path):
    corpus = read_corpus(voxceleb2(tmp_path))
    assert corpus.utterances["sex"].to_list() == list("mmffff")
    assert with_role(corpus.utterances, "test")["speaker"].to_list() == ["id00003"] * 2
    assert "3 second copies" in corpus.notes[0]
    assert read_corpus(tmp_path / "dev/aac").utterances.height == 4


@pytest.mark.parametrize("name", ["list_test_all2.txt", "list_test_hard2.txt"])
def test_voxceleb_lists_are_found_or_chosen_and_match_any_format(tmp_path, name):
    a, b, c = "id10001/v/00001", "id10001/w/00001", "id10002/x/00001"
    touch(voxceleb2(tmp_path), *(f"vox1/{stem}.flac" for stem in (a, b, c)))
    corpus = read_corpus(write_files(tmp_path, {name: f"1 {a}.wav {b}.wav\n0 {a}.wav {c}.wav\n"}))
    assert corpus.protocol.trials.rows() == [(f"{a}.flac", f"{b}.flac", True), (f"{a}.flac", f"{c}.flac", False)]
    assert set(with_role(corpus.utterances, "ubm")["speaker"]) == {"id00001", "id00002"}
    write_files(tmp_path, {"veri_test2.txt": f"1 {b}.wav {a}.wav\n0 {b}.wav {c}.wav\n"})
    assert name in read_corpus(tmp_path).notes[1]
    assert read_corpus(tmp_path / name).protocol.trials.equals(corpus.protocol.trials)


def test_utterances_of_every_corpus_keep_their_identifiers(tmp_path):
    lists = {"wav.scp": "r a.wav\n", "segments": "u r 0 1\nv r 1 2\n", "utt2spk": "u ann\nv ann\n", "a.wav": ""}
    write_files(tmp_path / "kaldi", lists | {"list.csv": "id,path,speaker,side\nx,a.wav,ann,B\n"})
    for path in (
        empty_tree(tmp_path / "tree", [1, 2]),
        voxceleb2(tmp_path / "vox"),
        tmp_path / "kaldi",
        tmp_path / "kaldi/list.csv",
    ):
        assert sources(read_utterances([path])[0]) == sources(read_corpus(path).utterances)
    assert read_utterances([librispeech(tmp_path / "libri")])[0]["id"][-1] == "6-60-0006"
    assert read_utterances([tmp_path / "kaldi/list.csv"], side=0)[0]["side"].to_list() == [1]


def test_utterances_need_no_speakers(tmp_path, monkeypatch):
    monkeypatch.chdir(touch(tmp_path, "x/b c.webm", "x/deep/er/still/a.wav", "x/c.xyz", "y/a.wav"))
    write_files(tmp_path, {"k/wav.scp": "u y/a.wav\n", "m.csv": "path\ny/a.wav\n", "k/f.txt": "y/a.wav\nx/b c.webm\n"})

    def ids(*paths):
        return read_utterances(paths)[0]["id"].to_list()

    assert ids("x") == ["b%20c.webm", "deep/er/still/a.wav"]
    assert ids("y/a.wav", "x", "y") == ["y/a.wav", "x/b%20c.webm", "x/deep/er/still/a.wav"]
    assert ids("k") == ids("k/wav.scp") == ["u"]
    assert ids("m.csv") == ["y/a.wav"]
    assert ids("k/f.txt") == ["y/a.wav", "x/b%20c.webm"]
    table, notes = read_utterances(["x"], side=1)
    assert table.schema == SCHEMA
    assert table["path", "side", "speaker"].row(0) == (f"{tmp_path}/x/b c.webm", 1, None)
    assert "Passed over 1 of 3 files" in notes[0]
    with pytest.raises(InputError, match="share the identifiers 'u'"):
        ids("k", write_files(tmp_path / "other", {"wav.scp": "u x/b c.webm\n"}))


def test_damaged_published_lists_give_utterances_or_a_named_error(tmp_path):
    files = {
        "vox/vox2_meta.csv": "VoxCeleb2 ID ,Gender ,Set\nid1 ,m ,dev\nid2 ,f ,test\n",
        "cv.tsv": 'client_id\tpath\tsentence\tup_votes\tgender\nc\ta.wav\t"hi\t2\tmale\nd\tb.wav\tx\t1\t\n',
        "files.txt": "a.wav\nb.wav\n",
        "raw/vad.scp": "u x.ark:9[0:3]\n",
    }
    touch(tmp_path, "a.wav", "b.wav", "vox/id1/x/1.wav", "raw/x.ark")
    write_files(tmp_path, {"raw/feats.scp": "u x.ark:2[:,0:1]\n"})
    inserts = [b"", b"\n", b"\t", b",", b'"', b"\0", b"\xff", b"|", b"[", b"9" * 30, b"x" * 5000]
    rng, read = random.Random(0), 0
    for name in 20 * list(files):
        content = files[name].encode()
        at = rng.randrange(len(content))
        (tmp_path / name).write_bytes(content[:at] + rng.choice(inserts) + content[at + rng.choice([0, 1, 5, 99]) :])
        with suppress(InputError):
            assert read_utterances([tmp_path / name.partition("/")[0]])[0]["id"].is_unique().all()
            read += 1
    assert 0 < read < 80


def test_tree_of_nothing_but_broken_links_is_named_for_that(tmp_path):
    for name in ("ann", "bob"):
        (tmp_path / name).symlink_to(tmp_path / "unplugged" / name)
    with pytest.raises(InputError, match=r"links that lead nowhere \('ann', 'bob'\)"):
        read_corpus(tmp_path)
