import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ivkit.evaluation import ScoredTrials, paired_difference
from ivkit.pipeline import Settings
from ivkit.pipeline.formats.scores import write_scores
from ivkit.pipeline.formats.trials import write_trials
from ivkit.pipeline.training.sweep import parse_grid

# Its scores improve with ivector.dim. The one cached stage depends on ubm.components alone, and logs each computation.
RECIPE = """
import numpy as np, polars as pl
from ivkit.pipeline import recipe
from ivkit.pipeline.formats.scores import write_scores
from ivkit.pipeline.formats.trials import read_trials, write_trials

@recipe()
def toy(experiment):
    trials, size = read_trials("trials"), experiment.settings.ubm.components

    def compute():
        with open("computed", "a") as log:
            print(size, file=log)
        return {"noise": np.random.default_rng(size).normal(size=trials.height)}

    noise = experiment.cached("ubm", {"size": size}, compute)["noise"]
    with experiment.stage("report"):
        scores = noise + experiment.settings.ivector.dim / 10 * trials["target"].to_numpy()
        write_trials(experiment.output("trials.txt"), trials)
        write_scores(experiment.output("scores.txt"), trials.with_columns(score=scores))
"""


@pytest.fixture(autouse=True)
def systems(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models, tests = (side.ravel() for side in np.meshgrid(range(12), range(240)))
    labels, noise = models == tests // 20, np.random.default_rng(0).normal(0, 2, len(models))
    frame = pl.DataFrame({"model": [f"m{n:02}" for n in models], "test": [f"t{n:03}" for n in tests], "target": labels})
    write_trials("trials", frame)
    Path("toy.py").write_text(RECIPE)
    scored = {}
    for name, gap in (("a", 2), ("<b>", 3), ("c", 1)):
        scored[name] = ScoredTrials(noise + np.where(labels, gap, -gap), labels, models, tests // 20)
        write_scores(name, frame.with_columns(score=scored[name].scores).sort("score"))
    return scored


def test_score_files_get_intervals_paired_differences_and_one_plot(ivkit, systems):
    result = json.loads(ivkit("compare", *systems, "--trials", "trials", "--json", "--p-target", 0.1).out)["systems"]
    assert "differences" not in result["a"]
    for name in ("<b>", "c"):
        differences = result[name].pop("differences")
        assert result[name] == systems[name].measure(0.1).as_dict()
        for key, metric, scale in (("eer_percent", "eer", 100), ("min_dcf", "min_dcf", 1), ("cllr", "cllr", 1)):
            expected = paired_difference([systems[name]], [systems["a"]], metric, p_target=0.1)
            assert differences[key] == pytest.approx(scale * np.array(expected))
    text = ivkit("compare", *systems, "--trials", "trials", "--report", "page.html").out
    assert text.index("<b>") < text.index("better in") < text.index("\nc ") < text.index("worse in")
    page = Path("page.html").read_text(encoding="utf-8")
    assert page.count("<img") == 1 and "&lt;b&gt;" in page and "<b>" not in page


def test_only_common_trials_are_compared_and_only_on_request(ivkit):
    Path("short").write_text("".join(Path("a").read_text().splitlines(True)[5:]))
    assert "--missing skip" in ivkit("compare", "a", "short", "--trials", "trials").err
    text = ivkit("compare", "a", "short", "--trials", "trials", "--missing", "skip").out
    assert "5 trials without a score" in text and "too close to call" in text


def test_a_sweep_shares_the_cache_and_ends_in_the_comparison(ivkit):
    command = ["run", "toy.py", "--sweep", "ubm.components=8,16", "--sweep", "ivector.dim=10, 30"]
    assert ivkit(*command, "--dry-run").status == 0 and not Path("exp").exists()
    result = ivkit(*command)
    assert result.status == 0, result.err
    assert Path("computed").read_text().split() == ["8", "16"]
    assert result.out.count("minus the first") == 3 and result.out.count("better in") == 2
    assert "ubm.components=16,ivector.dim=30" in Path("exp/toy/comparison.html").read_text(encoding="utf-8")
    assert ivkit(*command).out == result.out and Path("computed").read_text().split() == ["8", "16"]

    runs = [f"exp/toy/ubm.components=8,ivector.dim={dim}" for dim in (10, 30)]
    assert "better in" in ivkit("compare", *runs).out and "better in" in ivkit("compare", "c", runs[1]).out
    assert f"such as {Path('exp/toy/ubm')}" in ivkit("compare", "exp/toy", "a").err


def test_swept_values_are_read_as_set_reads_them():
    grid = parse_grid(Settings(), ["plda.lda_dim=none,5", "plda.scorer=cosine", "plda.scorer=plda", "seed=[1,2],3"])
    assert grid == {"plda.lda_dim": [None, "5"], "plda.scorer": ["cosine", "plda"], "seed": ["[1,2]", "3"]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare a --trials trials", "two or more"),
        ("compare a c a --trials trials", "each given once"),
        ("compare a c", "Pass --trials"),
        ("compare a trials --trials trials", "order of the arguments"),
        ("compare a c --trials trials --report c", "also an input"),
        ("compare a . --trials trials", "holds no scores.txt"),
        ("run toy.py --sweep ubm.components", "KEY=VALUE,VALUE"),
        ("run toy.py --sweep ubm.components=8", "use --set"),
        ("run toy.py --sweep ubm.components=8,08", "twice"),
        ("run toy.py --sweep ubm.components=8,many", "ubm.components is 'many'"),
        ("run toy.py --sweep components=8,16", "Did you mean 'ubm.components'"),
    ],
)
def test_bad_input_is_named_before_any_work(ivkit, arguments, message):
    result = ivkit(*arguments.split())
    assert (result.status, result.out) == (2, "") and message in result.err and not Path("exp").exists()
