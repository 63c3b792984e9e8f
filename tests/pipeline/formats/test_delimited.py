"""Every kind of delimited file is read by the same rules. Python's csv module writes the files."""

import csv
import io
from functools import partial

import pytest

from ivkit.errors import InputError
from ivkit.pipeline.formats.lists import read_groups, read_list, read_mapping
from ivkit.pipeline.formats.sheets import read_sheet
from ivkit.pipeline.formats.trials import read_trials
from ivkit.pipeline.formats.vectors import read_vectors

# The header, the cells after an identifier, and how to get the identifiers back.
KINDS = {
    "trials": (["model", "test", "label"], ["u1", "target"], lambda path: read_trials(path)["model"].to_list()),
    "mapping": (["utt", "speaker"], ["ann"], lambda path: list(read_mapping(path))),
    "groups": (["model", "segment", "side"], ["u1", "A"], lambda path: list(read_groups(path))),
    "sheet": (["path", "speaker"], ["ann"], lambda path: read_sheet(path, ["path", "speaker"])["path"].to_list()),
    "table": (["utterance", "duration"], ["1.5"], lambda path: read_sheet(path, [])["utterance"].to_list()),
    "vectors": (["id", "v0", "v1"], ["1.5", "-2"], lambda path: read_vectors(path).ids),
}
NAMES = ["zoë", "007", "call 2.wav", "a,b", "c;d", 'say "hi"']


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file.csv").write_bytes(text.encode())
        return tmp_path / "file.csv"

    return save


def spreadsheet(rows, separator):
    if separator == "\t":
        return "".join("\t".join(row) + "\r\n" for row in rows)
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("titles", [[], [["Speakers", "", ""], ["", "", ""]], [["# saved today"]]], ids=len)
@pytest.mark.parametrize("separator", "\t;,")
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_file_is_read_as_a_spreadsheet_saves_it(saved, kind, separator, titles):
    header, rest, read = KINDS[kind]
    rows = [*titles, header, *([name, *rest] for name in NAMES), ["", "", ""]]
    assert read(saved("\ufeff" + spreadsheet(rows, separator))) == NAMES


@pytest.mark.parametrize("separator", "\t;,")
@pytest.mark.parametrize("kind", ["trials", "mapping", "vectors"])
def test_a_space_in_a_name_far_down_a_file_without_a_header_is_kept(saved, kind, separator):
    _, rest, read = KINDS[kind]
    names = [*(f"u{number}" for number in range(300)), "my call"]
    assert read(saved(spreadsheet([[name, *rest] for name in names], separator))) == names


@pytest.mark.parametrize(
    ("line", "last", "expected"),
    [("u{}\tann", "z bea", "u0"), ("u{}\tann", "z\t\tbea", "u0"), ("call {},ann", "z,bea", "call 0")],
)
def test_where_the_first_lines_of_a_list_fit_two_separators_the_rest_decides(saved, line, last, expected):
    mapping = read_mapping(saved("\n".join([*map(line.format, range(300)), last])))
    assert (mapping[expected], mapping["z"]) == ("ann", "bea")


@pytest.mark.parametrize("separator", " \t;")
def test_decimal_commas_are_no_separators(saved, separator):
    assert read_mapping(saved("a 1,5\nb 2,5\n".replace(" ", separator))) == {"a": "1,5", "b": "2,5"}
    vectors = read_vectors(saved("a 1,5 2,5\nb 0,5 3,0\n".replace(" ", separator))).vectors
    assert vectors.tolist() == [[1.5, 2.5], [0.5, 3]]


@pytest.mark.parametrize("text", ["a x\nb y\n", "a, x\nb, y\n", '"a"; "x"\n"b" ; "y"\n', "a,,\nb,,\n"])
def test_the_first_field_has_no_marks_around_it(saved, text):
    assert [fields[0] for _, fields in read_list(saved(text)).rows] == ["a", "b"]


def test_a_title_does_not_decide_the_separator(saved):
    assert read_vectors(saved("Run 5\nspeaker id\t0\t1\t2\nmy call\t1.5\t2\t3\n")).ids == ["my call"]
    assert read_trials(saved("model test pairs\nmodel,test\na,b\n")).drop("line").rows() == [("a", "b")]
    assert read_sheet(saved("June, 2024\nutt;dur\na;1.5\n"), []).columns == ["utt", "dur", "line"]


def test_cells_under_an_empty_last_heading_are_left_out(saved):
    assert read_sheet(saved("path,speaker,\na,ann,my note\n"), ["path"]).drop("line").rows() == [("a", "ann")]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_mapping, "utt,speaker\n", "a header but no rows"),
        (read_mapping, "a x\nb,y\nc,z\n", ":1: expected 2 fields"),
        (read_mapping, "utt,speaker\na,\nb,y\n", ":2: expected 2 fields"),
        (read_groups, "m\nn u\n", ":1: expected at least 2 fields"),
        (read_vectors, 'a,1.5,2\n"b\nc",5,6\n', ":2: .* has 0 values"),
        (read_vectors, "a,1.5,2\nb,\0,4\n", "not UTF-8"),
        (
            partial(read_sheet, required=["path", "speaker"]),
            "June, 2024\npath,person\na,b\n",
            ":2: no column 'speaker'",
        ),
    ],
)
def test_a_damaged_line_is_named_and_not_passed_over(saved, read, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text))
