"""A model holds its mel filter banks, so that using it does not load librosa."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ivkit.errors import InputError
from ivkit.pipeline import Verifier

VERSION1 = Path(__file__).parents[2] / "version1"
PROGRAM = """
import sys
from ivkit.pipeline.cli import main
try:
    main(sys.argv[1:])
finally:
    print(*sys.modules, file=sys.stderr)
"""


def imported_by(*arguments):
    done = subprocess.run([sys.executable, "-c", PROGRAM, *arguments], capture_output=True, text=True, check=True)
    modules = set(done.stderr.split())
    assert "ivkit.pipeline.cli" in modules
    return modules


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A model without banks, saved again. It has two front ends, of which one finds speech by its cepstra."""
    path = tmp_path_factory.mktemp("saved") / "model.npz"
    Verifier.load(VERSION1 / "tuned.npz").save(path)
    return path


def test_verify_loads_neither_librosa_nor_scipys_filters(saved, strangers):
    first, *_, last = sorted(strangers.rglob("*.wav"))
    assert "vq" in [embedder.front_end.detector for embedder in Verifier.load(saved).embedders]
    assert not {"librosa", "scipy.signal"} & imported_by("verify", saved, "--enroll", first, "--test", last)


def test_commands_without_audio_do_not_load_librosa(tmp_path):
    trials, scores = VERSION1 / "trials.txt", tmp_path / "scores.txt"
    for arguments in (
        ["--help"],
        ["backend", "score", VERSION1 / "baseline.npz", VERSION1 / "vectors.npz", trials, scores],
        ["eval", scores, trials],
    ):
        assert "librosa" not in imported_by(*arguments)


def test_fingerprints_are_those_of_a_release_that_stored_no_banks(saved):
    for path in VERSION1 / "tuned.npz", saved:
        fingerprints = [embedder.fingerprint for embedder in Verifier.load(path).embedders]
        assert fingerprints == ["a1cbfc74e9825281154c369731ce9eb9", "b31a3822f07b7311bfddb6f61580b8ec"]


@pytest.mark.parametrize("damage", [np.transpose, np.negative, lambda bank: bank * np.nan, lambda bank: bank > 0])
def test_a_damaged_bank_is_named(saved, tmp_path, damage):
    arrays = dict(np.load(saved))
    arrays["chain0/mel/features"] = damage(arrays["chain0/mel/features"])
    np.savez(tmp_path / "model.npz", **arrays)
    with pytest.raises(InputError, match=r"damaged.*mel filter bank"):
        Verifier.load(tmp_path / "model.npz")
