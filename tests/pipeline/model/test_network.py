import hashlib
import importlib
import pickle
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from networks import SHERPA, write_network

from ivkit.errors import InputError
from ivkit.features import FilterBanks, read_audio, resample
from ivkit.pipeline.model import hub, network
from ivkit.pipeline.model.network import Network

load = Network.load


@pytest.fixture(scope="module")
def speech(voices):
    """Synthetic speech of four speakers at 16 kHz, over a faint wide-band noise."""
    rng = np.random.default_rng(0)
    clips = [resample(read_audio(path, sample_rate=8000), 8000, 16000) for path in sorted(voices.rglob("*.*"))[:36:9]]
    return [(clip + rng.normal(0, 1e-3, len(clip))).astype(np.float32) for clip in clips]


def cosines(first, second):
    return np.vecdot(first, second) / np.linalg.norm(first, axis=-1) / np.linalg.norm(second, axis=-1)


@pytest.mark.parametrize(
    "metadata",
    [SHERPA, SHERPA | {"framework": "3d-speaker", "normalize_samples": 1, "feature_normalize_type": "global-mean"}],
)
def test_whole_network_matches_sherpa_onnx(tmp_path, speech, metadata):
    sherpa = pytest.importorskip("sherpa_onnx")
    path = write_network(tmp_path / "net.onnx", metadata=metadata)
    peer, theirs = sherpa.SpeakerEmbeddingExtractor(sherpa.SpeakerEmbeddingExtractorConfig(model=str(path))), []
    for samples in speech:
        stream = peer.create_stream()
        stream.accept_waveform(16000, samples)
        stream.input_finished()
        theirs.append(peer.compute(stream))
    ours, centre = np.array([*map(load(path), speech)]), np.mean(theirs, axis=0)
    # Random weights give all recordings a large common part, which would hide wrong features.
    assert cosines(ours - centre, theirs - centre).min() > 0.9999


@pytest.mark.parametrize(
    ("name", "banks"),
    [("feats", FilterBanks(window="hamming", remove_mean=True)), ("feature", FilterBanks(scale=1, remove_mean=True))],
)
def test_a_file_without_metadata_gets_its_makers_features(tmp_path, name, banks):
    assert load(write_network(tmp_path / "net.onnx", name=name)).filter_banks == banks


@pytest.mark.parametrize("shape", [("B", "N"), (1, 1, "N")])
def test_a_waveform_network_gets_the_samples(tmp_path, speech, shape):
    path = write_network(tmp_path / "net.onnx", shape=shape, name="audio")
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    expected = session.run(None, {"audio": speech[0].reshape(*[1] * (len(shape) - 1), -1)})[0][0]
    np.testing.assert_allclose(pickle.loads(pickle.dumps(load(path)))(speech[0]), expected, atol=1e-5)


def test_a_long_recording_goes_through_in_equal_pieces(tmp_path, speech, monkeypatch):
    net, pieces = load(write_network(tmp_path / "net.onnx")), [samples[:15000] for samples in speech]
    monkeypatch.setattr(network, "PIECE_S", 1)
    np.testing.assert_allclose(net(np.concatenate(pieces)), np.mean([*map(net, pieces)], axis=0), atol=1e-5)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"shape": ("B", 200, 80)}, r"takes feats float \(B, 200, 80\) and gives embs float \(B, 32\)"),
        ({"pool": False}, r"gives embs float \(B, 48, .*Python function"),
        ({"metadata": SHERPA | {"framework": "nemo"}}, "features of 'nemo'"),
        ({"metadata": SHERPA | {"sample_rate": "fast"}}, "sample rate 'fast'"),
        ({"save_as_external_data": True, "location": "weights"}, "second file"),
    ],
)
def test_any_other_network_is_named_and_refused(tmp_path, monkeypatch, form, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        load(write_network(tmp_path / "net.onnx", **form))


def test_a_cut_off_or_missing_file_is_refused(tmp_path):
    path = write_network(tmp_path / "net.onnx")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="cannot be read as an ONNX network"):
        load(path)
    with pytest.raises(InputError, match="no such network"):
        load(tmp_path / "absent.onnx")


def test_without_the_extra_the_message_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"\.\[neural\]"):
        load("pretrained")


@pytest.fixture
def fake_onnxruntime(tmp_path, monkeypatch):
    """Put a stand-in of some version on the path. It notes how its telemetry was set, and can send none."""

    def install(version):
        (tmp_path / "onnxruntime.py").write_text(
            f"import os\n__version__ = {version!r}\n"
            "variable_at_import, events = os.environ.get('ORT_DISABLE_TELEMETRY'), True\n"
            "def disable_telemetry_events():\n    global events\n    events = False\n"
        )
        monkeypatch.syspath_prepend(tmp_path)

    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    with mock.patch.dict(sys.modules):
        sys.modules.pop("onnxruntime", None)
        yield install


@pytest.mark.parametrize("version", ["1.29.0", "1.100.1", "2.0.0.dev20270101"])
def test_onnxruntimes_telemetry_is_off_before_it_is_imported(fake_onnxruntime, version):
    fake_onnxruntime(version)
    assert hub.import_onnxruntime().variable_at_import == "1"


def test_onnxruntimes_events_are_turned_off_if_the_user_imported_it_first(fake_onnxruntime):
    fake_onnxruntime("1.29.0")
    runtime = importlib.import_module("onnxruntime")
    hub.import_onnxruntime()
    assert (runtime.variable_at_import, runtime.events) == (None, False)


@pytest.mark.parametrize("version", ["1.28.2", "1.9.0"])
def test_an_old_onnxruntime_is_refused_with_the_remedy(fake_onnxruntime, version):
    fake_onnxruntime(version)
    with pytest.raises(InputError, match=rf"onnxruntime {version} .*pip install --upgrade .onnxruntime>=1\.29"):
        Network(b"")


def test_downloads_run_with_the_hubs_telemetry_off(tmp_path, monkeypatch):
    path, client, disabled = write_network(tmp_path / "net.onnx"), pytest.importorskip("huggingface_hub"), []
    constants = importlib.import_module("huggingface_hub.constants")

    def download(*names, revision):
        disabled.append(constants.HF_HUB_DISABLE_TELEMETRY)
        return path

    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(client, "hf_hub_download", download)
    load("hf://owner/name/net.onnx")
    assert disabled == [True]


def test_pretrained_is_pinned_by_revision_and_digest(tmp_path, monkeypatch):
    path, calls = write_network(tmp_path / "net.onnx"), []
    client = pytest.importorskip("huggingface_hub")
    monkeypatch.setattr(client, "hf_hub_download", lambda *names, revision: calls.append((*names, revision)) or path)
    with pytest.raises(InputError, match="SHA-256 differs"):
        load("pretrained")
    monkeypatch.setattr(hub, "PRETRAINED_SHA256", hashlib.sha256(path.read_bytes()).hexdigest())
    assert load("pretrained").dim == load(Path("hf://owner/name/folder/net.onnx")).dim == 32
    assert calls[1:] == [
        ("Wespeaker/wespeaker-voxceleb-resnet34-LM", "voxceleb_resnet34_LM.onnx", hub.PRETRAINED_REVISION),
        ("owner/name", "folder/net.onnx", None),
    ]
    with pytest.raises(InputError, match="names no file"):
        load("hf://owner/name")


def test_a_downloaded_text_network_is_named_and_refused():
    try:
        graph = hub.read_network("hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx")
    except InputError as error:
        pytest.skip(str(error))
    with pytest.raises(InputError, match=r"not a speaker network.*input_ids int64"):
        Network(graph)
