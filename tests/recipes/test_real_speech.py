"""The single-system recipes at a small size, on part of LibriSpeech."""

import json

import pytest

from ivkit.pipeline import find_recipe


@pytest.fixture(scope="module")
def tree(data, tmp_path_factory):
    """Six utterances from each chapter of the two clean subsets, as a speaker/session/file tree."""
    root = tmp_path_factory.mktemp("librispeech")
    for chapter in sorted((data / "LibriSpeech").glob("*-clean/*/*")):
        folder = root / chapter.parent.name / chapter.name
        folder.mkdir(parents=True)
        for path in sorted(path for path in chapter.iterdir() if path.suffix != ".txt")[:6]:
            (folder / path.name).symlink_to(path)
    return root


def test_baseline_separates_real_speakers_and_tuned_does_better(tree, tmp_path):
    results = {}
    for name in ("baseline", "tuned"):
        find_recipe(name).run(data=tree, exp_dir=tmp_path / name)
        results[name] = json.loads((tmp_path / name / "results.json").read_text())
        assert results[name]["cllr"] < results[name]["min_cllr"] + 0.15
    assert results["tuned"]["eer_percent"] < results["baseline"]["eer_percent"] < 25
