import random
from contextlib import suppress

import pytest
from corpus_files import touch, write_files, write_noise

from ivkit.errors import InputError
from ivkit.pipeline.corpora import (
    AddNoise,
    Reverb,
    concat,
    derive,
    join_utterances,
    read_corpus,
    sources,
    with_protocol,
    with_role,
    write_manifest,
)
from ivkit.pipeline.corpora import manifest as manifest_module

MANIFEST = """\
id,path,speaker,session,sex,side,start,end,roles,room
t1,wav/t.wav,tom,1,m,,,,train,007
a.1,wav/é a.wav,ann,1,f,A,0,1.5,enroll,
a.2,wav/é a.wav,ann,1,f,A,2,3.25,test,
a/3,wav/a.wav,ann,2,f,B,,,test,
b1,wav/b.wav,bea,1,f,,,,test,
c1,wav/c.wav,carl,1,m,,,,test,
"""


def manifest(root, text=MANIFEST):
    touch(root, "wav/t.wav", "wav/é a.wav", "wav/a.wav", "wav/b.wav", "wav/c.wav")
    return write_files(root, {"list.csv": text}) / "list.csv"


def test_roles_give_same_sex_trials_across_sessions(tmp_path):
    corpus = read_corpus(manifest(tmp_path))
    assert corpus.protocol.enroll == {"ann": ["a.1"]}
    assert corpus.protocol.trials.rows() == [("ann", "a/3", True), ("ann", "b1", False)]
    assert corpus.utterances["path", "side", "start", "end"].row(1) == (f"{tmp_path}/wav/é a.wav", 0, 2.0, 3.25)
    assert with_role(corpus.utterances, "cohort")["id", "room"].rows() == [("t1", "007")]
    assert corpus.notes == ["These columns of the manifest are not used: 'room'."]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + MANIFEST.replace("\n", "\r\n\r\n"),
        MANIFEST.replace(",", "\t"),
        MANIFEST.replace(",", ", "),
        "Our speakers;;\n\n" + MANIFEST.replace(",", ";").replace("1.5", "1,5").replace("3.25", "3,25"),
        MANIFEST.replace("speaker,session,sex", "Speaker,SESSION ID,Gender").replace("roles", "Role"),
        MANIFEST.replace(",f,", ",Female,").replace("enroll", "ENROL").replace(",A,", ",0,").replace(",B,", ",1.0,"),
        MANIFEST.replace("é", "e\u0301").replace(",,,,", ",NA,NA,NA,"),
        MANIFEST.replace("start,end", "start,stop"),
        MANIFEST.replace("start,end", "Begin time,End (s)").replace("speaker,", "speaker_id,"),
        MANIFEST.replace("start,end", "start,duration").replace("3.25", "1.25"),
        MANIFEST.replace("wav/", ".\\wav\\"),
        "\n".join([MANIFEST.splitlines()[0], *MANIFEST.splitlines()[:0:-1]]),
    ],
    ids=[
        "windows",
        "tabs",
        "spaces",
        "spreadsheet",
        "headers",
        "values",
        "R on macOS",
        "stop",
        "times",
        "duration",
        "backslashes",
        "reversed",
    ],
)
def test_other_spellings_give_the_same_corpus(tmp_path, text):
    clean, other = read_corpus(manifest(tmp_path)), read_corpus(manifest(tmp_path, text))
    assert other.utterances.equals(clean.utterances)
    assert other.protocol.trials.equals(clean.protocol.trials)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("speaker,", "person,", "no column 'speaker'"),
        ("b1,", "t1,", "list.csv:6: id 't1' is repeated"),
        (",bea,", ",,", "list.csv:6: speaker is empty"),
        ("bea,1,f", "bea,1,2", "list.csv:6: sex '2'"),
        ("ann,2,f", "ann,2,m", "list.csv:5: speaker 'ann' has both sexes"),
        ("bea,1,f,,,,test,\nc1,wav/c.wav,carl", "é,1,f,,,,test,\nc1,wav/c.wav,e\u0301", "list.csv:7: .*accents"),
        (",B,", ",both,", "list.csv:5: side 'both'"),
        ("3.25", "0:03", "list.csv:4: end '0:03' is not a time"),
        ("3.25", '"3,250"', "list.csv:4: end '3,250' is not a time"),
        ("3.25", "1", "list.csv:4: end '1.0' must be later"),
        ("enroll", "enrolll", "list.csv:3: roles 'enrolll'"),
        ("wav/", "audio/", "no such file: .*audio/t.wav"),
        ("start,end", "start,end_ms", "'end_ms' looks like a time"),
        ("start,end", "offset,duration", "'offset' looks like a time"),
        (
            "007\na.1,wav/é a.wav,ann,1,f,A,0,1.5,enroll,",
            '"7\na.1,wav/é a.wav,ann,1,f,A,0,1.5,enroll,x"',
            "csv:2: .*not closed",
        ),
        ("room", "transform", "list.csv:2: transform is not valid"),
        ("room", "parts", "list.csv:2: parts is not valid"),
    ],
)
def test_faulty_cell_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read_corpus(manifest(tmp_path, MANIFEST.replace(old, new)))


def test_command_in_the_parts_of_a_row_is_refused(tmp_path):
    text = 'path\tspeaker\tparts\nwav/a.wav\tann\t[{"path": "|true"}]\n'
    with pytest.raises(InputError, match="--allow-commands"):
        read_corpus(manifest(tmp_path, text))


def test_path_and_speaker_are_enough(tmp_path):
    corpus = read_corpus(manifest(tmp_path, f"path,speaker\nwav/é a.wav,ann\n{tmp_path}/wav/a.wav,ann\n"))
    assert corpus.utterances["id"].to_list() == ["wav/a.wav", "wav/é%20a.wav"]
    assert not corpus.has_sessions
    assert "optimistic" in corpus.notes[0]


def test_stretches_of_one_file_get_their_own_identifiers_and_one_session(tmp_path):
    table = read_corpus(
        manifest(tmp_path, "path,speaker,start,end\nwav/a.wav,ann,0,1\nwav/a.wav,ann,1.5,\n")
    ).utterances
    assert table["id"].to_list() == ["wav/a.wav@0-1", "wav/a.wav@1.5-end"]
    assert table["session"].n_unique() == 1


def test_model_column_gives_a_speaker_several_models(tmp_path):
    text = MANIFEST.replace("room", "model").replace("enroll,", "enroll,first").replace("B,,,test,", "B,,,enroll,later")
    protocol = read_corpus(manifest(tmp_path, text)).protocol
    assert protocol.enroll == {"first": ["a.1"], "later": ["a/3"]}
    assert protocol.trials.filter("target").rows() == [("later", "a.2", True)]


def test_one_recording_enrolled_and_tested_under_two_names_is_reported(tmp_path):
    corpus = read_corpus(manifest(tmp_path, MANIFEST + "again,wav/é a.wav,ann,3,f,A,0,1.5,test,\n"))
    assert "enrolled on (1: 'ann again'), so their plain scores are too good, and a likelihood" in corpus.notes[1]


def test_roles_that_allow_only_same_session_targets_are_reported(tmp_path):
    corpus = read_corpus(manifest(tmp_path, MANIFEST.replace("ann,2", "ann,1")))
    assert "within one session (2:" in corpus.notes[1]


def test_missing_training_roles_are_filled_and_reported(tmp_path):
    corpus = with_protocol(read_corpus(manifest(tmp_path, MANIFEST.replace("train", "plda"))), 0)
    assert all(with_role(corpus.utterances, role).height == 1 for role in ("ubm", "extractor", "calibration", "cohort"))
    assert sum("No utterance has the role" in note for note in corpus.notes) == 4


def test_joined_and_derived_rows_survive_a_manifest(tmp_path):
    for name in ("ann/day/1", "ann/day/2", "bob/day/1"):
        write_noise(tmp_path / f"corpus/{name}.wav")
    joined = join_utterances(read_corpus(tmp_path / "corpus").utterances, 2, "long")
    noise = AddNoise(files=[f"{tmp_path}/corpus/bob/day/1.wav"], snr_db=6)
    table = concat(joined, derive(joined, "noisy", noise, Reverb(), condition="noisy"))
    write_manifest(tmp_path / "saved.tsv", table)
    assert read_corpus(tmp_path / "saved.tsv").utterances.equals(table)


def test_damaged_manifests_give_a_sound_corpus_or_a_named_error(tmp_path):
    rng, path, read = random.Random(0), manifest(tmp_path), 0
    inserts = [b"", b",", b"\n", b'"', b"\0", b"\xff", b"|", b"-", b"1e999", b"\t", b"test", b"^.*$", b"x" * 5000]
    for _ in range(100):
        content = MANIFEST.encode()
        at = rng.randrange(len(content))
        path.write_bytes(content[:at] + rng.choice(inserts) + content[at + rng.choice([0, 1, 2, 9, 999]) :])
        with suppress(InputError):
            corpus = with_protocol(read_corpus(path), 0)
            assert set(corpus.protocol.trials["test"]) <= set(corpus.utterances["id"])
            read += 1
    assert 0 < read < 100


def test_path_that_looks_like_a_kaldi_pipe_is_only_a_missing_file(tmp_path):
    table = read_corpus(manifest(tmp_path, MANIFEST.replace("wav/b.wav", f"x; touch {tmp_path}/ran |"))).utterances
    with pytest.raises(InputError):
        sources(table.filter(id="b1"))[0].read(8000)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("separator", [",", "\t"])
def test_quoted_cell_may_have_several_lines(tmp_path, separator):
    text = MANIFEST.replace(",", separator).replace("007", '"a ""big""\nroom, empty"')
    table = read_corpus(manifest(tmp_path, text)).utterances
    assert table["room"].to_list() == [None] * 5 + ['a "big"\nroom, empty']


def test_common_voice_is_read_as_published(tmp_path):
    sentences = ['"Never closed', "Plain", 'Closed at last"', '"Yes," she said', 'A 5" nail', '"Open to the end']
    sexes = ["male_masculine", "", "female_feminine", "male", "do_not_wish_to_say", "female"]
    rows = [f"c{n // 2}\tcv_{n}.mp3\t{sentences[n]}\t2\t0\t{sexes[n]}\t\ten\t\n" for n in range(6)]
    header = "client_id\tpath\tsentence\tup_votes\tdown_votes\tgender\taccents\tlocale\tsegment\n"
    write_files(touch(tmp_path, *(f"clips/cv_{n}.mp3" for n in range(6))), {"validated.tsv": header + "".join(rows)})
    table = read_corpus(tmp_path / "validated.tsv").utterances
    assert table["sentence"].to_list() == sentences
    assert table["id", "path", "speaker"].row(5) == ("cv_5.mp3", f"{tmp_path}/clips/cv_5.mp3", "c2")
    assert table["sex"].to_list() == ["m", "m", None, None, "f", "f"]
    with pytest.raises(InputError, match=r"Common Voice.*validated\.tsv"):
        read_corpus(tmp_path)


def test_rows_with_both_roles_give_a_counted_sample_of_their_pairs(tmp_path, monkeypatch):
    monkeypatch.setattr(manifest_module, "MAX_PAIRED_TRIALS", 120)
    rows = [f"wav/a.wav,s{n % 3},day{n},{n},enroll test\n" for n in range(60)]
    corpus = read_corpus(manifest(tmp_path, "path,speaker,session,start,roles\n" + "".join(rows)))
    assert corpus.protocol.trials.group_by("model", "target").len()["len"].to_list() == [2] * 120
    assert "3,600 pairs, of which 240 are tried" in corpus.notes[0]


def test_labels_typed_in_two_ways_are_pointed_out(tmp_path):
    notes = read_corpus(manifest(tmp_path, MANIFEST.replace("bea,", "Ann,"))).notes
    assert "speakers differ only in letter case or width, and count as different: 'Ann', 'ann'" in notes[1]
    with pytest.raises(InputError, match=r"list\.csv:5: session .* accents"):
        read_corpus(manifest(tmp_path, MANIFEST.replace("ann,1", "ann,é").replace("ann,2", "ann,e\u0301")))
