import pickle
import subprocess
import sys

import numpy as np
import pytest

from ivkit.errors import InputError
from ivkit.ivector import IVectorExtractor
from ivkit.ubm import UBM

FRAMES = [np.random.default_rng(seed).normal(seed % 5, 1, (150, 4)).astype(np.float32) for seed in range(30)]


def chain(covariance, device):
    ubm = UBM(24, covariance=covariance, device=device).fit(FRAMES)
    return IVectorExtractor(ubm, dim=6, device=device).fit(FRAMES)


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_a_device_with_little_memory_trains_the_same_models_as_the_cpu(covariance, torch_device, monkeypatch):
    monkeypatch.setattr("ivkit.ubm.torch_device.CPU_WORKING_BYTES", 400_000)
    monkeypatch.setattr("ivkit.ivector.torch_kernels.DENSE_COPIES", 500)
    ours = chain(covariance, "cpu")
    monkeypatch.setattr("ivkit.ivector.kernels.BATCH_UTTERANCES", 11)
    theirs = pickle.loads(pickle.dumps(chain(covariance, torch_device)))
    for expected, model in ((ours, theirs), (ours.ubm, theirs.ubm)):
        for name, array in expected.state().items():
            assert type(model.state()[name]) is np.ndarray and model.state()[name].dtype == array.dtype
            np.testing.assert_allclose(model.state()[name], array, atol=2e-3)
    np.testing.assert_allclose(theirs.transform(FRAMES), ours.transform(FRAMES), atol=2e-3)


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_no_tensor_strays_from_the_device(covariance, monkeypatch):
    """PyTorch's `meta` device stands for a GPU. It has no values, so nothing can read any but through `get`."""
    torch = pytest.importorskip("torch")
    from ivkit.ubm.torch_device import TorchDevice

    extractor, calls = chain(covariance, "cpu"), set()

    class OnlyOnMeta(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            for value in torch.utils._pytree.tree_leaves(
                [result, args if function is not torch.Tensor.to else (), kwargs]
            ):
                assert not isinstance(value, np.ndarray), function
                assert not isinstance(value, torch.Tensor) or value.is_meta, function
            calls.add(function.__name__)
            return result

    def get(self, tensor):
        assert tensor.is_meta
        if tensor.shape == (21,):  # The packed second moment must be positive definite.
            return np.eye(6)[np.triu_indices(6)]
        return np.ones(tensor.shape, np.float32)

    monkeypatch.setattr(TorchDevice, "get", get)
    monkeypatch.setattr("ivkit.ubm.torch_device.TorchDevice", lambda name: TorchDevice("meta"))
    with OnlyOnMeta():
        extractor.ubm.set_params(device="cuda").accumulate(FRAMES[0], {})
        assert extractor.set_params(device="cuda").fit_transform(FRAMES).shape == (30, 6)
    assert {"exp_", "addmm_", "linalg_cholesky_ex"} <= calls


def test_a_missing_gpu_is_named_before_any_frame_is_read():
    pytest.importorskip("torch")
    for model in (UBM(device="cuda:99"), IVectorExtractor(device="cuda:99")):
        with pytest.raises(InputError, match=r"cuda:99.*use the device cpu"):
            model.fit([None])


def test_missing_pytorch_and_unknown_devices_are_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ivkit.ubm.torch_device", None)
    with pytest.raises(InputError, match=r"needs PyTorch.*\[gpu\]"):
        UBM(device="cuda").fit(FRAMES)
    with pytest.raises(InputError, match="Choose cpu, cuda"):
        UBM(device="gpu").fit(FRAMES)


def test_the_cpu_path_imports_neither_pytorch_nor_scikit_learn():
    code = "import sys, ivkit.ivector; sys.exit(bool({'torch', 'sklearn'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
