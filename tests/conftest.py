import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from ivkit.pipeline.cli import main

# Some tests import onnxruntime or sherpa-onnx themselves, before ivkit has turned their telemetry off.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def data():
    """The folder of real speech, noise and third-party files."""
    if not os.environ.get("IVKIT_TEST_DATA"):
        pytest.skip("needs real data: set IVKIT_TEST_DATA")
    return Path(os.environ["IVKIT_TEST_DATA"]).resolve()


@pytest.fixture
def ivkit(capsys):
    """Run the command line in this process; the result has `status`, `out` and `err`."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code or 0, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    """A small speaker/session/file tree of synthetic speech. Tests that change it take a copy."""
    from ivkit.pipeline.corpora import write_synthetic_corpus

    return write_synthetic_corpus(tmp_path_factory.mktemp("voices"), speakers=20, sessions=3, utterances=3, seconds=2)


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    """The folder of a finished `demo`. Tests must not change its results."""
    from ivkit.recipes.demo import demo

    folder = tmp_path_factory.mktemp("demo")
    demo.run(exp_dir=folder)
    return folder


@pytest.fixture(scope="session")
def strangers(tmp_path_factory):
    """Twenty synthetic speakers whom no model has heard, with one file in each of three sessions."""
    from ivkit.pipeline.corpora import write_synthetic_corpus

    folder = tmp_path_factory.mktemp("strangers")
    return write_synthetic_corpus(folder, speakers=20, sessions=3, utterances=1, seconds=3, seed=7)


@pytest.fixture(scope="module")
def released_voices():
    """Synthetic speech has the very samples on which earlier releases computed what they stored."""
    from released_filter import apply_fir

    with pytest.MonkeyPatch.context() as patch:
        for module in "noises", "perturbation":
            patch.setattr(f"ivkit.features.degrade.{module}.apply_fir", apply_fir)
        yield


@pytest.fixture
def torch_device():
    """PyTorch's CPU device, or the GPU that IVKIT_TEST_DEVICE names."""
    pytest.importorskip("torch")
    return os.environ.get("IVKIT_TEST_DEVICE", "torch:cpu")


@pytest.fixture(params=["cpu", "torch"])
def device(request):
    """Each of the two kinds of kernels."""
    return "cpu" if request.param == "cpu" else request.getfixturevalue("torch_device")
