import json
import shlex
import shutil

import polars as pl
import pytest
from mock_nist import EARLY, NEW, OLD, SRE08_KEYS, SRE12, UNKNOWN, MockTree, pin, sex

from ivkit.errors import InputError
from ivkit.pipeline.corpora import read_corpus, with_role
from ivkit.pipeline.corpora.nist import prepare_nist

TINY = ["ubm.components=8", "ubm.iterations=2", "ivector.dim=8", "ivector.iterations=2"]


@pytest.fixture
def tree(tmp_path):
    return MockTree(tmp_path / "ldc", audio=False)


def prepare(tree, **options):
    """What the command says, and each manifest that it wrote, with every row's real speaker as `truth`."""
    output = tree.root.parent / "out"
    prepared = prepare_nist([tree.root], output, **{"speaker_list": tree.root / "speaker_list"} | options)
    tables = [read_corpus(path).utterances for path in sorted(output.glob("*.csv"))]
    truths = ([tree.truth[path, "AB"[side]] for path, side in table["path", "side"].rows()] for table in tables)
    return prepared, *(table.with_columns(truth=pl.Series(truth)) for table, truth in zip(tables, truths, strict=True))


def people(table, *roles):
    return set(with_role(table, *roles)["truth"])


def test_every_side_gets_its_real_speaker_and_sex_under_one_name(tree):
    prepared, *tables = prepare(tree)
    for table in tables:
        assert table["sex"].to_list() == [sex(speaker) for speaker in table["truth"]]
        named = table.filter(~pl.col("speaker").str.starts_with("unknown"))
        assert named["speaker"].n_unique() == named["truth"].n_unique() == named["speaker", "truth"].n_unique()
    # The keys of SRE06, SRE08 and SRE10 each add a side that SRE12's tables lack.
    assert prepared.sides == {
        "fisher": (2, 2),
        "sre04": (12, 4),
        "sre05": (12, 4),
        "sre06": (24, 12),
        "sre08": (20, 4),
        "sre10": (40, 8),
        "sre12": (104, 36),
        "swb2p1": (2, 2),
        "swb2p2": (2, 2),
        "swb2p3": (2, 2),
        "swbcell": (4, 4),
    }


def test_rajans_evaluated_speakers_train_nothing_and_are_tested_on_other_recordings(tree):
    _, table, _ = prepare(tree)
    calls, table = table.filter(condition="sre12"), table.filter(pl.col("condition").is_null())
    evaluated, plda = people(table, "enroll", "test"), people(table, "plda")
    assert (len(evaluated), evaluated | plda) == (6, set(OLD))
    assert not evaluated & people(table, "ubm", "extractor", "plda")
    assert people(table, "ubm") == plda | set(EARLY)
    assert people(table, "extractor") == people(table, "ubm") | set(range(30, 42))
    assert not set(with_role(table, "test")["session"]) & set(with_role(table, "enroll")["session"])
    assert table.filter(pl.col("path").str.contains("interview"))["speaker", "session"].n_unique() == 8
    assert calls.height == 20 and calls["id"].str.contains("4_sre12").all()
    trials = [line.split() for line in (tree.root.parent / "out/rajan2014-telephone.txt").read_text().splitlines()]
    assert {model for model, _, _ in trials} == set(map(pin, evaluated))
    assert [label for _, _, label in trials].count("target") == 6


def test_villalbas_targets_conditions_and_channels_follow_the_keys(tree):
    prepared, _, table = prepare(tree)
    assert people(table, "enroll") == {*OLD, *NEW}
    assert people(table, "plda") == {*OLD, *EARLY}
    assert people(table, "test") == {*OLD, *NEW, *UNKNOWN}
    tests = with_role(table, "test").select(pl.col("id").str.extract(r"(\d)_sre12"), "channel_type", "condition")
    assert set(tests.rows()) == {
        ("1", "microphone", None),
        ("2", "telephone", None),
        ("3", "microphone", "noise"),
        ("4", "telephone", "noise"),
        ("5", "telephone", "environment"),
    }
    assert table.filter(pl.col("id").str.starts_with("sre08"), channel_type="microphone").height == 8
    assert not table["path"].str.contains("summed|10sec").any()
    assert any("16 sides are left out because they are summed" in note for note in prepared.notes)
    assert any("4 sides are left out because they are calls heard by a microphone" in note for note in prepared.notes)


def test_details_tell_recordings_apart_and_name_the_noise(tree):
    details = tree.root / "details.csv"
    details.write_text("ID,Recording,Condition\nsre08-tbaaa-A,r1,\nsre08-tfaaa-A,r1,\nsre12-xa3_sre12-A,,hvac-15\n")
    *_, table = prepare(tree, details=details)
    call = table.filter(recording=f"{pin(0)}/r1")
    assert call["channel_type"].to_list() == ["telephone", "microphone"]
    assert call["roles"].n_unique() == 1
    assert table.filter(id="sre12-xa3_sre12-A")["condition"].item() == "hvac-15"


def test_the_master_key_stands_in_for_the_speaker_list_and_knows_the_microphones(tree):
    lines = ["header," * 41]
    for line in (tree.root / "speaker_list").read_text().splitlines():
        speaker, gender, year, name, side = line.split()
        row = ["x"] * 41
        row[0], row[2], row[4], row[9], row[33] = f"data/{name}.sph", side.lower(), gender, speaker, year[-2:]
        row[13], row[14], row[24], row[40] = "mic" if year == "sre2005" else "tel", "phonecall", "short", "N"
        lines.append(",".join(row))
    (tree.root / "NIST_SRE_segments_key.v2.csv").write_text("\n".join(lines))
    prepared, rajan, villalba = prepare(tree, speaker_list=None)
    assert prepared.sides["sre06"] == (24, 12)
    assert set(villalba.filter(pl.col("id").str.starts_with("sre05"))["channel_type"]) == {"microphone"}
    assert set(with_role(rajan, "ubm")["id"].str.slice(0, 5)) == {"sre04", "sre06"}


def test_i4us_lists_decide_who_enrols_and_tests_on_what(tree, tmp_path):
    rows = [line.split() for line in (tree.root / "speaker_list").read_text().splitlines() if "sre2006" in line]
    for folder in ("male", "female"):
        (tmp_path / folder / "dev").mkdir(parents=True)
        for name, wanted in (("for_models.lst", "B"), ("for_probes.lst", "A")):
            lines = [
                f"mix06/{segment}{side} MIX{speaker}\ndenoised/mix06/{speaker}-{segment}{side}-6dB MIX{speaker}\n"
                for speaker, gender, _, segment, side in rows
                if (gender, side) == (folder[0], wanted)
            ]
            (tmp_path / folder / "dev" / name).write_text("".join(lines))
    _, table, _ = prepare(tree, i4u=tmp_path)
    table = table.filter(pl.col("condition").is_null())
    assert [with_role(table, role)["side"].to_list() for role in ("enroll", "test")] == [[1] * 6, [0] * 6]
    assert with_role(table, "plda").height == 12


def test_without_sre12_only_rajan_is_prepared_and_missing_audio_is_counted(tree):
    shutil.rmtree(tree.root / SRE12)
    (tree.root / "LDC2011S01/data/taaaa.sph").unlink()
    prepared, table = prepare(tree)
    assert [command[2:4] for command in prepared.commands] == [["rajan2014", "--data"]]
    assert people(table, "test")
    assert "1 sides of sre05 are in a key, but their audio was not found." in prepared.notes


def test_faults_are_named_and_nothing_is_overwritten(tree, tmp_path):
    with pytest.raises(InputError, match="catalogue number"):
        prepare_nist([tree.root / SRE08_KEYS], tmp_path / "none")
    prepare(tree)
    with pytest.raises(InputError, match=r"already has 'rajan2014\.csv'"):
        prepare(tree)
    (tree.root / "LDC2017S06/eval/train/coreext.trn").write_text("1 m a.sph:A\n2 m\n")
    with pytest.raises(InputError, match=r"coreext\.trn:2: 2 fields"):
        prepare_nist([tree.root], tmp_path / "cut")
    assert not (tmp_path / "cut").exists()


@pytest.mark.parametrize("details", [True, False])
def test_a_mock_tree_goes_from_the_command_to_all_tables_of_both_recipes(spoken, details, tmp_path, ivkit):
    options = ["--speaker-list", spoken / "speaker_list", *["--details", spoken / "details.csv"] * details]
    prepared = ivkit("prepare", "nist", spoken, "-o", tmp_path, *options)
    commands = [shlex.split(line)[2:] for line in prepared.out.splitlines() if line.startswith("Next:")]
    own = {"rajan2014": ["rajan.enroll_counts=2", "rajan.draws=2"], "villalba2013": ["villalba.longest_s=2"]}
    assert [command[1] for command in commands] == list(own)
    for command, last in list(zip(commands, (5, 8), strict=True))[not details :]:
        folder = spoken.parent / command[1]
        run = ivkit(*command, "--exp-dir", folder, *(f"--set={each}" for each in TINY + own[command[1]]))
        assert run.status == 0, run.err
        results = json.loads((folder / "results.json").read_text())
        for number in range(1, last + 1):
            assert any(cell for row in results["tables"][f"table{number}"]["numbers"] for cell in row)
        assert results["settings"]["ivector.exact_iterations"] == 2
        assert not any("telephone tests are simulated" in note for note in results["notes"])


@pytest.fixture(scope="module")
def spoken(tmp_path_factory):
    return MockTree(tmp_path_factory.mktemp("nist") / "ldc").root
