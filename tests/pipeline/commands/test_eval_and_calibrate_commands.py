import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ivkit.evaluation import cllr, eer, measure, min_dcf, primary_cost
from ivkit.pipeline.formats.archive import read_arrays, write_arrays
from ivkit.pipeline.formats.scores import read_scores, write_scores
from ivkit.pipeline.formats.trials import write_trials


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """Ten speakers with two models and thirty tests each, saved as `trials` and, in another order, `scores`."""
    monkeypatch.chdir(tmp_path)
    models, tests = (side.ravel() for side in np.meshgrid(range(20), range(300)))
    labels = models // 2 == tests // 30
    frame = pl.DataFrame(
        {
            "model": [f"m{model:02}" for model in models],
            "test": [f"t{test:03}" for test in tests],
            "target": labels,
            "score": np.random.default_rng(0).normal(np.where(labels, 2, -2), 2),
            "channel": np.where(tests % 2, "tél", "mic"),
            "model_speaker": models // 2,
            "test_speaker": tests // 30,
        }
    )
    write_trials("trials", frame)
    write_scores("scores", frame.sort("score"))
    return frame


def evaluate(ivkit, *arguments):
    result = ivkit("eval", *arguments, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def save(name, frame):
    frame.write_csv(name, separator=" ", include_header=False)


def test_eval_joins_by_identifier_and_finds_the_speakers(ivkit, table):
    speakers = (table["model_speaker"], table["test_speaker"])
    expected = measure(table["score"], table["target"], p_target=0.05, speakers=speakers).as_dict()
    table.select("test", "test_speaker").unique().write_csv("utt2spk", separator=" ", include_header=False)
    for options in (["--p-target", 0.05], ["--point", "voxsrc", "--utt2spk", "utt2spk"]):
        results = evaluate(ivkit, "scores", "trials", *options)
        assert {key: results[key] for key in expected} == expected
        assert len(results["notes"]) == 1 and "resample 10 speakers" in results["notes"][0]
    assert f"{expected['eer_percent']:.2f}" in ivkit("eval", "scores", "trials").out


def test_labels_that_fit_no_speakers_make_eval_resample_models(ivkit, table):
    write_trials("trials", table.with_columns(pl.col("target").shuffle(seed=0)))
    assert "resample the 20 models" in " ".join(evaluate(ivkit, "scores", "trials")["notes"])


def test_each_condition_gets_a_row_and_a_curve(ivkit, table):
    table.select("model", "test", "target", "channel", kind="target", take="test").write_csv("trials")
    results = evaluate(ivkit, "scores", "trials", "--report", "out/report.html")
    telephone = table.filter(channel="tél")
    assert list(results["conditions"]) == ["channel=mic", "channel=tél"]
    assert results["conditions"]["channel=tél"]["eer_percent"] == 100 * eer(telephone["score"], telephone["target"])
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "channel=tél" in page and "kind=true has no row" in page and "over 50 values" in page


def test_sre12_files_give_the_primary_cost_by_common_condition(ivkit, table):
    known = table["test_speaker"] < 4
    rows = list(zip(table.rows(named=True), known, strict=True))
    key = ["model,path,side,label,,c1,c2,c3,c4,c5"]
    for row, is_known in rows:
        label = "target" if row["target"] else "known_nontarget" if is_known else "unknown_nontarget"
        key.append(f"{row['model']},data/{row['test']}.sph,a,{label},x,Y,{'NY'[is_known]},N,N,N")
    Path("key").write_text("\n".join(key))
    Path("scores").write_text("".join(f"{row['model']},{row['test']},A,{row['score']}\n" for row, _ in rows))
    results = evaluate(ivkit, "scores", "key", "--point", "SRE12", "--p-known", 0.3)
    assert (results["min_dcf"], results["act_dcf"]) == primary_cost(table["score"], table["target"], known, 0.3)
    assert list(results["conditions"]) == ["c1", "c2"]
    second = table.filter(known)
    assert results["conditions"]["c2"]["min_dcf"] == min_dcf(second["score"], second["target"], "sre12")
    assert any(note.startswith("c2: ") and "pools" in note for note in results["notes"])


def test_sre10_trials_that_are_not_to_be_scored_are_left_out_and_counted(ivkit):
    flags = ",N" * 9
    Path("key").write_text(f"m,x,A,target,Y{flags}\nm,y,B,nontarget,Y{flags}\nm,z,A,nontarget,N{flags}\n")
    Path("scores").write_text("core core f m x a t 2\ncore core f m y b f -2\n")
    results = evaluate(ivkit, "scores", "key", "--point", "sre10")
    assert (results["eer_percent"], results["nontargets"]) == (0, 1)
    assert "1 trials that the key marks" in results["notes"][0] and "too few speakers" in results["notes"][1]


def test_a_missing_score_is_named_or_counted(ivkit, table):
    write_scores("scores", table.filter(pl.int_range(pl.len()) != 4))
    result = ivkit("eval", "scores", "trials")
    assert result.status == 2 and "trials:5: no score for 'm04' 't000'" in result.err and "--missing skip" in result.err
    results = evaluate(ivkit, "scores", "trials", "--missing", "skip")
    assert (results["skipped"], results["targets"] + results["nontargets"]) == (1, table.height - 1)


@pytest.mark.parametrize(("score", "expected"), [(pl.lit(0.5), 50), (pl.col("target").cast(pl.Float64), 0)])
def test_tied_and_separated_scores_evaluate_and_calibrate(ivkit, table, score, expected):
    write_scores("scores", table.with_columns(score=score))
    assert ivkit("calibrate", "train", "scores", "--trials", "trials", "-o", "model.npz").status == 0
    assert ivkit("calibrate", "apply", "model.npz", "scores", "-o", "llrs").status == 0
    assert [evaluate(ivkit, name, "trials")["eer_percent"] for name in ("scores", "llrs")] == [expected] * 2


def test_fusion_by_condition_recovers_true_llrs(ivkit, table):
    noise = pl.Series(np.random.default_rng(1).normal(0, 3, table.height))
    offset = pl.when(channel="mic").then(10).otherwise(0)
    write_scores("first", table.with_columns(score=pl.col("score") + noise + offset))
    write_scores("second", table.with_columns(score=2 * (pl.col("score") - noise)).reverse())
    table.select("model", "test", "target", "channel").write_csv("key")
    table.select("model", "test", "channel").write_csv("pairs")
    trained = ivkit("calibrate", "train", "first", "second", "--trials", "key", "--by", "Channel", "-o", "model.npz")
    assert "channel=mic: LLR = " in trained.out
    assert "Pass --trials" in ivkit("calibrate", "apply", "model.npz", "first", "second", "-o", "llrs").err
    assert ivkit("calibrate", "apply", "model.npz", "first", "second", "--trials", "pairs", "-o", "llrs").status == 0
    assert cllr(read_scores("llrs")["score"], table["target"]) == pytest.approx(
        cllr(table["score"], table["target"]), abs=0.005
    )


def test_scores_that_come_with_their_labels_or_in_two_bare_files(ivkit, table):
    words = table.with_columns(label=pl.when("target").then(pl.lit("target")).otherwise(pl.lit("nontarget")))
    save("kaldi", words.select("score", "label"))
    save("numbered", table.select(pl.col("target").cast(int), "score"))
    save("named", words.select("model", "test", "score", "label"))
    words.select("label", "channel", "score", file="test").write_csv("headed")
    for name, target in (("tar", True), ("non", False)):
        save(name, table.filter(target=target).select("score"))
    expected = measure(table["score"], table["target"]).as_dict()
    for files in ("kaldi", "numbered", "named", "named named", "headed", "tar non"):
        results = evaluate(ivkit, *files.split())
        assert {key: results[key] for key in expected} == pytest.approx(expected), files
        assert ("intervals" in results, bool(results["conditions"])) == ("named" in files, files == "headed")
    assert "order of the files" in ivkit("eval", "non", "tar").out
    assert ivkit("calibrate", "train", "kaldi", "-o", "model.npz").status == 0


def test_eval_names_its_eer_and_gives_thresholds(ivkit, table):
    results, text = evaluate(ivkit, "scores", "trials"), ivkit("eval", "scores", "trials").out
    assert "convex hull" in text and f"{results['raw_eer_percent']:.3f} %" in text
    assert f"EER {results['eer_threshold']:.6g}, min DCF {results['min_dcf_thresholds'][0]:.6g}" in text
    assert results["eer_percent"] <= results["raw_eer_percent"] < results["eer_percent"] + 1


def test_distances_get_a_hint_and_an_option(ivkit, table):
    expected = evaluate(ivkit, "scores", "trials")["eer_percent"]
    write_scores("distances", table.with_columns(score=20 - pl.col("score")))
    assert f"EER of {expected:.2f} %. If they are distances" in ivkit("eval", "distances", "trials").out
    assert evaluate(ivkit, "distances", "trials", "--distances")["eer_percent"] == pytest.approx(expected)


def test_a_test_in_its_own_enrolment_and_repeated_trials_are_counted(ivkit, table):
    save("enroll", table.filter("target").group_by("model").agg(pl.col("test").min()))
    assert (
        "20 trials test an utterance that is in the model's own"
        in ivkit("eval", "scores", "trials", "--enroll", "enroll").out
    )
    table = pl.concat([table, table.head(3), table.head(1).with_columns(model="test")])
    write_trials("trials", table)
    write_scores("scores", table.reverse())
    notes = evaluate(ivkit, "scores", "trials")["notes"]
    assert notes[0].startswith("3 lines repeat") and notes[1].startswith("1 trials have the same name on both sides")


def test_a_condition_called_all_leaves_the_headline(ivkit, table):
    table.select("model", "test", "target", all=pl.col("channel").replace("mic", "all")).write_csv("key")
    results = evaluate(ivkit, "scores", "key", "--report", "report.html")
    assert results["eer_percent"] == 100 * eer(table["score"], table["target"]) and "all=all" in results["conditions"]


def test_conditions_come_from_per_utterance_files(ivkit, table):
    tests = table.select("test", "channel", dur=pl.col("test").str.tail(3).cast(int) / 10 + 1).unique()
    save("utt2channel", tests.select("test", "channel"))
    Path("enroll").write_text("".join(f"m{n:02} e{n}\nm{n:02} f{n}\n" for n in range(20)))
    Path("other").write_text("".join(f"e{n} mic\nf{n} {'mic' if n % 2 else 'tél'}\n" for n in range(20)))
    tests.select("dur", Utterance="test").write_csv("table.csv", separator=";", decimal_comma=True)
    files = ["--utterances=utt2channel", "--utterances=channel=other", "--utterances=table.csv", "--enroll=enroll"]
    conditions = evaluate(ivkit, "scores", "trials", *files)["conditions"]
    odd = pl.col("model").str.tail(2).cast(int) % 2 == 1
    for name, part in {
        "channel=tél": table.filter(channel="tél"),
        "model_channel=mixed": table.filter(~odd),
        "same_channel=yes": table.filter(odd, channel="mic"),
        "dur=1 to 8.4": table.filter(pl.col("test") < "t075"),
        "enroll_count=2": table,
    }.items():
        assert conditions[name]["cllr"] == pytest.approx(cllr(part["score"], part["target"]))
    assert len(evaluate(ivkit, "scores", "trials", *files, "--by", "Dur")["conditions"]) == 4


def test_calibration_by_duration_comes_near_the_true_llrs(ivkit, table):
    rng = np.random.default_rng(2)
    seconds = np.exp(rng.uniform(0, 4, 300))
    gap = 0.3 + np.log(seconds)[table["test"].str.tail(3).cast(int)]
    scores = rng.normal(np.where(table["target"], gap, -gap) / 2 + 2 / gap)
    write_scores("scores", table.with_columns(score=scores))
    Path("utt2dur").write_text("".join(f"t{n:03} {value}\n" for n, value in enumerate(seconds)))
    train = ["calibrate", "train", "scores", "--trials", "trials", "--utterances", "utt2dur", "-o", "model.npz"]
    assert "depend on log dur" in ivkit(*train, "--quality", "dur").out
    assert np.load("model.npz")["ivkit_version"] == 2
    apply = ["calibrate", "apply", "model.npz", "scores", "-o", "llrs"]
    assert "--utterances with a file such as utt2dur" in ivkit(*apply).err
    assert ivkit(*apply, "--utterances", "utt2dur").status == 0
    assert cllr(read_scores("llrs")["score"], table["target"]) < cllr(gap * scores - 2, table["target"]) + 0.005
    for value, message in (("0", "20 trials have a dur outside"), ("n/a", "the trial 'm00' 't000' is 'n/a'")):
        Path("changed").write_text(Path("utt2dur").read_text().replace(str(seconds[0]), value))
        assert message in ivkit(*apply, "--utterances", "dur=changed").err


@pytest.mark.parametrize(("names", "scale", "evidence"), [("eval.b eval.a", 1, "names"), ("y x", 3, "scores")])
def test_swapped_systems_are_noticed(ivkit, table, names, scale, evidence):
    second, first = names.split()
    rng = np.random.default_rng(1)
    # The later trials have a far larger share of targets, which must not matter.
    later = table.filter(pl.col("target") | (pl.int_range(pl.len()) % 11 == 0))
    for name, part, factor in (("dev.a", table, 1), ("dev.b", table, scale), (first, later, 1), (second, later, scale)):
        write_scores(name, part.with_columns(score=factor * (part["score"] + rng.normal(size=part.height))))
    ivkit("calibrate", "train", "dev.a", "dev.b", "--trials", "trials", "-o", "model.npz")
    swapped = ["calibrate", "apply", "model.npz", second, first, "-o", "llrs"]
    result = ivkit(*swapped)
    assert result.status == 2 and f"their {evidence}" in result.err and f"as {first} {second}," in result.err
    assert not Path("llrs").exists() and ivkit(*swapped, "--no-check-order").status == 0
    assert ivkit("calibrate", "apply", "model.npz", first, second, "-o", "llrs").err.startswith("Wrote")
    write_scores(first, later.with_columns(score=pl.col("score") + 30))
    assert "are unlike those in dev.a" in ivkit("calibrate", "apply", "model.npz", first, second, "-o", "llrs").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("eval trials scores", "scores:1: "),
        ("eval scores", "needs a trial list with labels"),
        ("eval trials", "trials:1: the score"),
        ("eval vox vox", "holds the labels of vox"),
        ("eval floats floats", "holds the labels"),
        ("eval vox trials", "holds the labels of trials"),
        ("calibrate train scores vox --trials trials -o new.npz", "holds the labels"),
        ("eval scores scores", "order of the arguments"),
        ("eval bare trials", "never joined to trials by line"),
        ("eval scores bare", "names no trials"),
        ("eval bare bare", "two files of bare scores"),
        ("eval bare labels", "seems to hold labels"),
        ("eval scores trials --report other", "is no report file of ivkit's, but a scores file"),
        ("calibrate train scores --trials trials -o targets", "but a trials file"),
        ("calibrate apply model.npz scores -o trials", "but a trials file"),
        ("calibrate apply model.npz scores -o damaged.npz", "but a calibration file"),
        ("eval scores trials --utterances pairs", "lists no test or model"),
        ("eval scores trials --utterances utt2dur", "utt2dur lacks 299 of the tests, such as 't001'"),
        ("eval scores trials --utterances dur=utt2dur --report utt2dur", "also an input"),
        ("eval scores trials --enroll pairs", "lacks 20 models"),
        ("calibrate train scores --trials trials --utterances utt2dur -o new.npz", "--by or --quality"),
        ("eval scores pairs", "pairs has no labels"),
        ("eval scores targets", "targets has no non-targets"),
        ("eval other trials --missing skip", "Use the same identifiers in both"),
        ("eval scores trials --p-target 1", "between 0 and 1"),
        ("eval scores trials --point sre99", "Choose from"),
        ("eval scores trials --point sre10 --p-target 0.1", "Give one of them"),
        ("eval scores trials --utt2spk pairs", "gives no speaker for 300"),
        ("eval scores trials --report ./scores", "input"),
        ("calibrate train scores --trials trials -o trials", "input"),
        ("calibrate train scores --trials trials --by sex -o new.npz", "no condition column 'sex'"),
        ("calibrate apply model.npz scores -o scores", "input"),
        ("calibrate apply model.npz scores scores -o llrs", "trained on 1 score file"),
        ("calibrate apply scores scores -o llrs", "not an .npz"),
        ("calibrate apply damaged.npz scores -o llrs", "damaged.npz: the stored calibration's 'weights'"),
    ],
)
def test_bad_input_is_named_and_changes_no_file(ivkit, table, arguments, message):
    write_trials("targets", table.filter("target"))
    Path("pairs").write_text("a b\n")
    Path("other").write_text("a b 1.5\n")
    Path("floats").write_text("a b 1.0\na c 0.0\n")
    Path("bare").write_text("1.5\n2\n3\n")
    Path("labels").write_text("1\n0\n0\n")
    Path("utt2dur").write_text("t000 1.5\n")
    save("vox", table.select(pl.col("target").cast(int), "model", "test"))
    ivkit("calibrate", "train", "scores", "--trials", "trials", "-o", "model.npz")
    write_arrays(
        "damaged.npz", "calibration", read_arrays("model.npz", "calibration") | {"calibration/weights": np.nan}
    )
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = ivkit(*arguments.split())
    assert (result.status, result.out) == (2, "") and message in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_version_1_calibration_gives_the_same_llrs(ivkit):
    old = Path(__file__).parents[2] / "version1"
    ivkit("calibrate", "apply", old / "calibration.npz", old / "scores.txt", "--trials", old / "trials.txt", "-o", "o")
    np.testing.assert_allclose(read_scores("o")["score"], read_scores(old / "calibrated.txt")["score"], rtol=1e-12)
