"""The file `model.npz`, in every format version."""

import json
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...plda import TrainedBackend
from ...plda.preprocessing import Preprocessing
from ..formats.archive import nest, read_arrays, unnest, write_arrays
from ..formats.digests import digest
from .calibration import Calibration
from .embedder import Embedder, Unavailable
from .hub import names_network
from .scorers import BackendScorer, GmmUbmScorer, Scorer
from .version1 import CountCalibration, migrate

EMBEDDERS = {"ivectors": ("ivectors", "IVectors"), "network": ("network_embedder", "NetworkEmbedder")}
"""The module and the class of each kind of embedder. They load when a model has one, as each brings its libraries."""

SCORERS = {scorer.kind: scorer for scorer in (BackendScorer, GmmUbmScorer)}

Parts = tuple[Sequence[Embedder], Scorer, Calibration | CountCalibration | None, str, Sequence[str]]


def write_model(
    path: str | Path,
    embedders: Sequence[Embedder],
    scorer: Scorer,
    calibration: Calibration | CountCalibration | None,
    fingerprint: str,
    cautions: Sequence[str],
) -> None:
    facts = {"embedders": [embedder.kind for embedder in embedders], "scorer": scorer.kind, "cautions": list(cautions)}
    arrays = {"facts": np.array(json.dumps(facts)), "fingerprint": np.array(fingerprint)}
    arrays |= nest("backend", scorer.state()) | nest("calibration", calibration.state() if calibration else {})
    for number, embedder in enumerate(embedders):
        arrays |= nest(f"chain{number}", embedder.state())
    write_arrays(path, "model", arrays, version=2)


def read_model(path: str | Path, own: Iterable[Any] = (), *, embedders: bool = True) -> Parts:
    """The parts of a `Verifier`. Without `embedders` it can only score vectors, and loads in a fraction of the time."""
    if names_network(path):
        return bare_network(path)
    arrays = read_arrays(path, "model")
    named = {getattr(part, "kind", None) or part.name: part for part in own}
    try:
        facts = json.loads(str(arrays["facts"]))
        if "chains" in facts:
            facts, arrays = migrate(facts, arrays)
        loaded = [
            _embedder_class(kind, named).from_state(unnest(f"chain{number}", arrays), named)
            for number, kind in enumerate(facts["embedders"])
            if embedders or facts["scorer"] == GmmUbmScorer.kind
        ]
        scorer = _known(facts["scorer"], SCORERS | named).from_state(unnest("backend", arrays), loaded)
        state = unnest("calibration", arrays)
        calibration = (CountCalibration if "counts" in state else Calibration).from_state(state) if state else None
        return loaded, scorer, calibration, str(arrays["fingerprint"]), [str(each) for each in facts["cautions"]]
    except Unavailable as error:
        raise InputError(f"{path}: {error}") from None
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path}: the model is damaged ({error}). Copy it again from the run's folder.") from None


def bare_network(name: str | Path, sample_rate: int | None = None) -> Parts:
    """A network with no back end, which scores by cosine. The arguments are those of `NetworkEmbedder`."""
    from .network import Network
    from .network_embedder import NetworkEmbedder

    network = Network.load(name)
    embedder, dim = NetworkEmbedder(network, sample_rate), network.dim
    backend = TrainedBackend(preprocessing=Preprocessing(np.zeros(dim), np.eye(dim), True), plda=None, center=True)
    return [embedder], BackendScorer(backend), None, digest([embedder.fingerprint]), ()


def _known(kind: str, classes: Mapping[str, Any]) -> Any:
    if kind not in classes:
        raise Unavailable(f"it needs {kind!r}, which a recipe defined. From Python, pass that to Verifier.load.")
    return classes[kind]


def _embedder_class(kind: str, named: Mapping[str, Any]) -> type[Embedder]:
    if kind not in EMBEDDERS:
        return _known(kind, named)
    module, name = EMBEDDERS[kind]
    return getattr(import_module(f".{module}", __package__), name)
