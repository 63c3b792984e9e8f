import os
import random
import threading
from functools import partial

import numpy as np
import polars as pl
import pytest

from ivkit.errors import InputError
from ivkit.pipeline.formats import pairs
from ivkit.pipeline.formats.keys import read_scored_key
from ivkit.pipeline.formats.lists import read_groups, read_list, read_mapping
from ivkit.pipeline.formats.scores import match_scores, read_scores, read_scores_for, write_scores
from ivkit.pipeline.formats.sheets import read_sheet, write_sheet
from ivkit.pipeline.formats.trials import condition_columns, read_trials, trial_notes, write_trials

KALDI = "zoë a/1.wav target\nzoë 007 nontarget\nNA a/1.wav nontarget\n"
TRIALS = [("zoë", "a/1.wav", True), ("zoë", "007", False), ("NA", "a/1.wav", False)]
SCORES = "zoë a/1.wav 1.5\nzoë 007 -2e-1\nNA a/1.wav 3\n"
SRE10 = "m1,tabc,A,target,Y,Y,N,N,N,N,N,N,N,N\nm1,tabd,B,nontarget,N,N,N,N,N,Y,N,N,N,N\n"
SRE12 = (
    "spk,file,chan,truth,x,one,two,three,four,five\n"
    "m1,data/tabc.sph,a,known_target,x,Y,N,N,N,N\nm1,data/tabd.sph,b,known_nontarget,,N,Y,N,N,N\n"
    "m2,data/tabd.sph,b,unknown_nontarget,x,N,Y,N,N,N\n"
)
SHEET = 'Path,Speaker,Note\n"a, b.wav",zoë,\nc.wav,007,"say ""hi"""\n'

SAVED_AS = {
    "clean": lambda text: text,
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "mixed": lambda text: "".join(line.replace(" ", "\t", 1) for line in text.splitlines(True)),
    "padded": lambda text: " " + text.replace(" ", " \t  ").replace("\n", "  \n "),
    "blank lines": lambda text: "\n\n" + text.replace("\n", "\n \n\n"),
    "no last line end": str.rstrip,
    "commas": lambda text: text.replace(" ", ","),
    "commas and blanks": lambda text: text.replace(" ", ", "),
    "semicolons": lambda text: text.replace(" ", ";").replace("\n", ";;\n;;;;\n"),
    "quoted": lambda text: "".join('"' + line.replace(" ", '","') + '"\n' for line in text.splitlines()),
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="list [1].txt"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize("form", SAVED_AS)
def test_lists_read_the_same_however_they_were_saved(saved, form):
    change = SAVED_AS[form]
    voxceleb = "".join(f"{int(target)} {model} {test}\n" for model, test, target in TRIALS)
    for text in (KALDI, voxceleb, "MODEL Test Label\n" + KALDI.replace("target", "TARGET")):
        assert read_trials(saved(change(text))).drop("line").rows() == TRIALS
    unlabelled = "".join(f"{model} {test}\n" for model, test, _ in TRIALS)
    assert read_trials(saved(change(unlabelled))).drop("line").rows() == [trial[:2] for trial in TRIALS]
    assert read_scores(saved(change(SCORES)))["score"].to_list() == [1.5, -0.2, 3]
    assert read_mapping(saved(change("a/1.wav zoë\n007 NA\n"))) == {"a/1.wav": "zoë", "007": "NA"}
    assert read_groups(saved(change("zoë a b c\nNA 007\n"))) == {"zoë": ["a", "b", "c"], "NA": ["007"]}


@pytest.mark.parametrize(
    "top", ["model test target\n", "My trials\n\nenroll test label\n", "# made by me\n", "Title\nfoo bar label\n"]
)
def test_headers_titles_and_comments_are_passed_over(saved, top):
    trials = read_trials(saved(top + KALDI))
    assert trials.drop("line").rows() == TRIALS
    assert trials["line"][0] == top.count("\n") + 1


def test_a_header_gives_the_order_and_the_conditions(saved):
    trials = read_trials(saved("Label;Channel;Test ID;Model ID\n1;tel;x y;a\n0;;z;a\n"))
    assert condition_columns(trials) == ["channel"]
    assert trials.select("model", "test", "target", "channel").rows() == [
        ("a", "x y", True, "tel"),
        ("a", "z", False, None),
    ]


def test_numeric_identifiers_are_not_taken_for_labels(saved):
    assert read_trials(saved("1 20 0\n0 21 1\n")).drop("line").rows() == [("1", "20", False), ("0", "21", True)]
    assert read_trials(saved("1 20 0\n0 21 5\n")).drop("line").rows() == [("20", "0", True), ("21", "5", False)]


def test_nist_lists_agree_on_their_identifiers(saved):
    expected = [("m1", "tabc:a"), ("m1", "tabd:b")]
    for reader, text in [
        (read_trials, SRE10),
        (read_trials, "sep=,\nMy key\n\n" + SRE10),
        (read_trials, SRE12),
        (read_trials, "m1 f data/tabc.sph:A\nm1 f data/tabd.sph:B\n"),
        (read_trials, "m1,data/tabc.sph,a\nm1,tabd.SPH,B\n"),
        (read_trials, "modelid\tsegmentid\tside\ttargettype\nm1\ttabc\ta\ttarget\nm1\ttabd\tb\tnontarget\n"),
        (read_scores, "core core f m1 tabc a t 1.5\ncore core f m1 tabd b f -1\n"),
        (read_scores, "m1,data/tabc.sph,A,1.5\nm1,data/tabd.sph,b,-1\n"),
    ]:
        assert reader(saved(text)).select("model", "test").rows()[:2] == expected
    assert read_trials(saved(SRE10)).select("scored", "c1", "c5").rows() == [(True, True, False), (False, False, True)]
    key = read_trials(saved(SRE12))
    assert key.select("target", "known").rows() == [(True, False), (False, True), (False, False)]
    assert condition_columns(key) == ["c1", "c2", "c3", "c4", "c5"]
    assert read_groups(saved("m1 d/x.sph:A,d/y.sph:b\nm2 z.sph:a\n")) == {"m1": ["x:a", "y:b"], "m2": ["z:a"]}


@pytest.mark.parametrize(
    "text",
    [
        "1.5 a b\n",
        "a b 1.5 target\n",
        "a b 1 1.5\n",
        "a;b;1,5\n",
        "a b 150e\N{MINUS SIGN}2\n",
        "model,test,LLR\na,b,+1.5",
    ],
)
def test_other_score_layouts(saved, text):
    assert read_scores(saved(text)).drop("line").rows() == [("a", "b", 1.5)]


@pytest.mark.parametrize("line", ["ann u1 bonafide target", "ann u1 target bonafide", "1 ann u1 bonafide"])
def test_a_fourth_field_is_a_condition(saved, line):
    trials = read_trials(saved(line))
    assert trials.select("model", "test", "condition", "target").rows() == [("ann", "u1", "bonafide", True)]


def test_the_column_that_says_target_is_the_label(saved):
    assert read_trials(saved("a b 0 target\na c 1 nontarget\n"))["target"].to_list() == [True, False]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("utt1 utt2 target\nutt3 utt4 nontarget\n", 2),
        ("utt1 utt2 target\nutt3 utt4 0\n", 1),
        ("model test target\nmodel1 test1 nontarget\n", 1),
        ("model test target room\na b nontarget quiet\n", 1),
    ],
)
def test_a_first_line_that_could_be_a_header_or_a_trial(saved, text, count):
    assert read_trials(saved(text)).height == count


def test_repeated_trials_are_read_and_counted(saved):
    trials = read_trials(saved(KALDI + "zoë 007 imp\n"))
    assert trials.height == 4 and trial_notes(trials)[0].startswith("1 lines repeat")
    for scores in (SCORES + "x y 1\n", SCORES + "x y 1\n" + SCORES):
        matched, unused = read_scores_for(trials, "trials", saved(scores))
        assert (matched.tolist(), unused) == ([1.5, -0.2, 3, -0.2], 1)


@pytest.mark.parametrize(
    ("text", "members"),
    [
        ("m u\nn w\nm v\n", ["u", "v"]),
        ("Model,Utterance\nm,u\nm,v\nn,w\n", ["u", "v"]),
        ("modelid\tsegment\tside\nm\tu\ta\nm\tv.sph\tB\nn\tw\ta\n", ["u:a", "v:b"]),
        ("m f d/u.sph:A d/v.sph:B\nn m d/w.sph:A\n", ["u:a", "v:b"]),
    ],
)
def test_other_enrolment_layouts(saved, text, members):
    groups = read_groups(saved(text))
    assert list(groups) == ["m", "n"] and groups["m"] == members


@pytest.mark.parametrize(
    ("key", "scores"),
    [
        ("m,x,A,target\nm,x,B,nontarget\n", "m x_B -1\nm x_A 2\n"),
        ("m,x,A,target\nm,x,B,nontarget\n", "m x-b -1\nm x-a 2\n"),
        ("m x_A target\nm x_B nontarget\n", "m,d/x.sph,b,-1\nm,d/x.sph,a,2\n"),
        ("m,x,a,target\nm,y,a,nontarget\n", "m y -1\nm x 2\n"),
    ],
)
def test_kaldi_names_match_nist_names(saved, key, scores):
    matched, unused = read_scores_for(read_trials(saved(key)), "key", saved(scores))
    assert (matched.tolist(), unused) == ([2, -1], 0)


def test_a_bare_segment_matches_no_side_where_there_are_two(saved):
    with pytest.raises(InputError, match="no score for 'm' 'x:a'"):
        read_scores_for(read_trials(saved("m,x,A,target\nm,y,B,nontarget\n")), "key", saved("m x 2\nm y_B 1\n"))


def test_rest_of_line_and_tabs_keep_spaces(saved):
    assert read_mapping(saved("a  /my  dir/a.wav \n"), rest_of_line=True) == {"a": "/my  dir/a.wav"}
    assert read_mapping(saved("utt\tspeaker\nmy file\tAnn Lee\n")) == {"my file": "Ann Lee"}
    assert read_groups(saved("m1\tu1 u2\n")) == {"m1": ["u1", "u2"]}


@pytest.mark.parametrize("odd", ["my  file.wav", '"q"', "a,b;c", "#1", "=x", "null", "日本"])
def test_identifiers_survive_a_round_trip(tmp_path, odd):
    names = [f"u{number}" for number in range(300)]
    frame = pl.DataFrame({"model": [odd, *names], "test": [*names, odd], "target": np.arange(301) % 2 == 0})
    for rows in (frame, frame[1:]):
        rows = rows.with_columns(score=np.random.default_rng(0).normal(0, 1e-4, rows.height))
        write_trials(tmp_path / "trials", rows)
        write_scores(tmp_path / "scores", rows)
        assert read_trials(tmp_path / "trials").drop("line").rows() == rows.drop("score").rows()
        assert read_scores(tmp_path / "scores").drop("line").rows() == rows.drop("target").rows()


def test_an_identifier_that_would_break_a_list_is_refused(tmp_path):
    with pytest.raises(InputError, match="line break"):
        write_scores(tmp_path / "scores", pl.DataFrame({"model": ["a\nb"], "test": ["c"], "score": [1.0]}))


def test_blocks_change_neither_rows_nor_line_numbers(saved, monkeypatch):
    path = saved("".join(f"m{n % 7} t{n} {n}.5\n" + "\n" * (n % 3) for n in range(200)))
    whole = read_scores(path)
    monkeypatch.setattr(pairs, "BLOCK_CHARACTERS", 50)
    assert read_scores(path).rows() == whole.rows()
    lines = path.read_text().split("\n")
    assert all(lines[line - 1].split()[1] == test for test, line in whole.select("test", "line").rows())


def test_a_list_may_come_through_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=(KALDI.encode(),), daemon=True).start()
    assert read_trials(tmp_path / "pipe").drop("line").rows() == TRIALS


def test_scores_are_joined_by_identifier(saved):
    scores = read_scores(saved("NA a/1.wav 3\n007 zoë 9\nzoë a/1.wav 1.5\n"))
    np.testing.assert_array_equal(match_scores(read_trials(saved(KALDI)), scores), [1.5, np.nan, 3])
    as_text = (frame.cast({"model": pl.String, "test": pl.String}) for frame in (read_trials(saved(KALDI)), scores))
    np.testing.assert_array_equal(match_scores(*as_text), [1.5, np.nan, 3])


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (read_trials, KALDI + "\na b tagret\n", r":5: unknown label 'tagret'"),
        (read_trials, "a b tagret\n" + KALDI, r":1: unknown label 'tagret'"),
        (read_trials, "a b Target.\n" + KALDI, r":1: unknown label 'Target.'"),
        (read_trials, "one two label\na b tagret\n" + KALDI, r":2: unknown label 'tagret'"),
        (read_trials, "a b target\n" + KALDI.replace(" ", ","), r":1: expected the 3 fields"),
        (read_trials, "a b\n" + KALDI, r":1: expected the 3 fields"),
        (read_trials, KALDI + "a my file target\n", r":4: expected the 3 fields.*tabs"),
        (read_trials, KALDI + "zoë 007 target\n", r":4: the trial 'zoë' '007' is repeated from line 2 with another"),
        (read_scores, SCORES + "zoë 007 0.2\n", r":4: the trial 'zoë' '007' is repeated from line 2 with another"),
        (read_trials, "a b c d\n", r":1: cannot tell what the columns.*header"),
        (read_trials, "a b x y target\n", r":1: .*header"),
        (read_scores, "1.5 target\n", "never joined to trials by line"),
        (read_scores, "1.5\n2\n", "never joined to trials by line"),
        (read_groups, "a x\nb y\na x\n", r":3: 'x' is repeated from line 1"),
        (read_groups, "a x y\na z\n", r":2: 'a' is repeated from line 1"),
        (read_trials, SRE10 + SRE10.replace(",B,", ",C,"), r":4: the side in 'C'"),
        (read_trials, "model,test,label\n", "no trials"),
        (read_trials, " \n\n", "empty"),
        (read_trials, KALDI.encode("utf-16"), "not UTF-8"),
        (read_trials, KALDI.encode("latin-1"), "not UTF-8"),
        (read_trials, b"a b target\n".decode().encode("utf-16-le"), "not UTF-8"),
        (read_scores, SCORES + "a b nan\n", r":4: the score 'nan' is not a finite number"),
        (read_scores, SCORES + "a b -inf\n", r":4: the score '-inf'"),
        (read_scores, SCORES + "a b 1,234\n", r":4: the score '1,234'"),
        (read_scores, KALDI, r":1: the score 'target'"),
        (read_scores, "model test value\n" + SCORES, "no column 'score'"),
        (read_mapping, "a x\nb y\na z\n", r":3: 'a' is repeated from line 1"),
        (read_mapping, "a x\nb\n", r":2: expected 2 fields"),
        (read_groups, "a x y x\n", r":1: 'x' is repeated"),
        (read_groups, "a x\nb\n", r":2: expected at least 2 fields"),
        (partial(read_sheet, required=["path", "sex"]), SHEET, r":1: no column 'sex'"),
        (partial(read_sheet, required=["path"]), SHEET + "a,b,c,d\n", r":4: 4 cells under 3 headings"),
        (partial(read_sheet, required=["path"]), SHEET + '"a,b\nc,d\n', r":4: .*quotation marks"),
        (partial(read_sheet, required=["path"]), "path,Path\na,b\n", "'path' is repeated"),
    ],
)
def test_faults_are_named_with_their_line(saved, reader, text, message):
    with pytest.raises(InputError, match=message):
        reader(saved(text))


def test_an_endless_line_and_a_missing_file_are_named(saved, tmp_path):
    with pytest.raises(InputError, match="a line of over"):
        read_trials(saved("x" * 100_000))
    with pytest.raises(InputError, match=r"cannot read .*absent"):
        read_trials(tmp_path / "absent")


@pytest.mark.parametrize(
    "text",
    [
        SHEET,
        "\ufeffMy corpus;;\r\n;;\r\n" + SHEET.replace(",", ";").replace("a; b", "a, b").replace("\n", ";\r\n;;\r\n"),
        'PATH \t speaker\tnote\na, b.wav\t zoë \n\nc.wav\t007\tsay "hi"',
    ],
)
def test_sheets_read_the_same_however_they_were_saved(saved, text):
    sheet = read_sheet(saved(text), ["path", "speaker"])
    assert sheet.columns == ["path", "speaker", "note", "line"]
    assert sheet.drop("line").rows() == [("a, b.wav", "zoë", None), ("c.wav", "007", 'say "hi"')]
    assert "c.wav" in text.splitlines()[sheet["line"][1] - 1]


@pytest.mark.parametrize("name", ["table.csv", "table.tsv"])
def test_written_sheets_hold_no_formula_and_read_back_unchanged(tmp_path, name):
    cells = ["=1+1", "+a", "-b", "@c", "'=d", "'e", "-1.5", "two\nlines", None]
    frame = pl.DataFrame({"text": cells, "number": [str(number) for number in range(len(cells))]})
    write_sheet(tmp_path / name, frame)
    starts = [line[:2] for line in (tmp_path / name).read_text().splitlines()[1:8]]
    assert starts == ["'=", "'+", "'-", "'@", "''", "'e", "-1"]
    assert read_sheet(tmp_path / name, ["text"]).drop("line").equals(frame)


def damage(text, rng):
    data = bytearray(text.encode())
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(data) + 1)
        junk = [
            b"",
            b'"',
            b"\n",
            b"\r",
            b"\t",
            b",",
            b";",
            b" ",
            b"\0",
            b"#",
            b"\x0c",
            b":",
            b"1e999",
            rng.randbytes(2),
        ]
        data[start : start + rng.choice([0, 0, 1, 5, 1000])] = rng.choice([*junk, bytes(data[: rng.randrange(40)])])
    return bytes(data)


@pytest.mark.parametrize(
    ("reader", "text"),
    [
        (read_trials, KALDI),
        (read_trials, SRE10),
        (read_trials, SRE12),
        (read_trials, "m1 f data/tabc.sph:A\nm1 f data/tabd.sph:B\n"),
        (read_trials, 'model,test,label,line,sex\n"a",b,1,x,f\na,c,0,y,m\n'),
        (read_scores, SCORES),
        (read_scores, "model;test;side;score\nm1;tabc.sph;A;1,5\nm1;tabd.sph;b;-1\n"),
        (read_trials, "ann u1 bonafide target\nann u2 A07 spoof\nann u1 bonafide target\n"),
        (lambda path: read_scored_key([path], None).trials, "1.5 target\n-1 nontarget\n2 nontarget\n"),
        (lambda path: read_scored_key([path], None).trials, "file,score,label\na,1.5,1\nb,-1,0\n"),
        (lambda path: read_scored_key([path], None).trials, "a b 1.5 target\na c 1 nontarget\na b 1.5 target\n"),
        (lambda path: read_scored_key([path], path).trials, "1.5\n-1\n"),
        (read_groups, "modelid segment side\nm x a\nm y.sph b\n"),
        (lambda path: read_list(path).rows, KALDI),
        (read_mapping, "a x\nb y\n"),
        (partial(read_mapping, rest_of_line=True), "a x y\nb y\n"),
        (read_groups, "m1 d/x.sph:A,d/y.sph:b\nm2 u v\n"),
        (partial(read_sheet, required=["path"]), SHEET),
    ],
)
def test_damaged_lists_give_entries_or_a_named_error(saved, reader, text):
    rng = random.Random(0)
    for _ in range(80):
        path = saved(damage(text, rng))
        try:
            result = reader(path)
        except InputError as error:
            assert str(path) in str(error)
        else:
            assert len(result), path.read_bytes()
