"""NOTICE ships with the wheel, and keeps up with the speech detector's training."""

import ast
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_the_licence_and_the_notice():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert {name for name in project["license-files"] if (ROOT / name).is_file()} == {"LICENSE", "NOTICE"}


def test_every_debian_package_that_trains_the_speech_detector_is_credited():
    source = ast.parse((ROOT / "benchmarks/speech_training/train.py").read_text(encoding="utf-8"))
    values = {ast.unparse(node.targets[0]): node.value for node in source.body if isinstance(node, ast.Assign)}
    notice = (ROOT / "NOTICE").read_text(encoding="utf-8")
    for name in "PROMPTS", "MUSIC", "EFFECTS", "SOUNDFONT":
        patterns = [node.value for node in ast.walk(values[name]) if isinstance(node, ast.Constant)]
        packages = {pattern.partition("/")[0] for pattern in patterns if "-" in pattern}
        assert packages
        assert {package for package in packages if package not in notice} == set()
