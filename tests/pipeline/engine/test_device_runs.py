import numpy as np
import pytest

from ivkit.pipeline import Verifier

SMALL = ["--set=ubm.components=4", "--set=ubm.iterations=2", "--set=ubm.covariance=full", "--set=ivector.dim=8"]


def test_a_run_through_pytorch_gives_the_cpus_scores_and_shares_its_cache(
    ivkit, voices, tmp_path, torch_device, monkeypatch
):
    run = ["run", "baseline", "--data", voices, *SMALL, "--exp-dir"]
    assert ivkit(*run, tmp_path / "cpu").status == 0
    with monkeypatch.context() as patch:
        patch.setattr("ivkit.ubm.kernels.CpuFrameKernels", None)
        patch.setattr("ivkit.ivector.kernels.CpuKernels", None)
        assert ivkit(*run, tmp_path / "torch", "--device", torch_device).status == 0
    folders, files = [tmp_path / "cpu", tmp_path / "torch"], sorted(voices.rglob("*.wav"))[:2]
    np.testing.assert_allclose(*(np.loadtxt(folder / "scores.txt", usecols=2) for folder in folders), atol=5e-3)
    np.testing.assert_allclose(*(Verifier.load(folder / "model.npz").extract(files) for folder in folders), atol=5e-3)
    assert "running" not in ivkit(*run, tmp_path / "torch").err


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--device", "cuda:99"], "cuda:99"), (["--device", "cuda", "--scheduler", "nowhere"], "either --device or")],
)
def test_a_device_that_cannot_be_used_is_named_before_anything_is_written(ivkit, tmp_path, options, cause):
    result = ivkit("run", "demo", "--exp-dir", tmp_path / "exp", *options)
    assert result.status == 2 and cause in result.err and not (tmp_path / "exp").exists()
