"""The file `model.npz`, in every format version."""

import json
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...plda import TrainedBackend
from ..formats.archive import nest, read_arrays, unnest, write_arrays
from . import own_code, version1, version2
from .calibration import GuardedCalibration
from .embedder import Embedder, Unavailable
from .extractor import Extractor
from .hub import names_network
from .recording import Intake
from .scorers import BackendScorer, GmmUbmScorer, Scorer
from .version1 import CountMap

FORMAT_VERSION = 3
EMBEDDERS = {"ivectors": ("ivectors", "IVectors"), "network": ("network_embedder", "NetworkEmbedder")}
"""The module and the class of each kind of embedder. They load when a model has one, as each brings its libraries."""

SCORERS = {scorer.kind: scorer for scorer in (BackendScorer, GmmUbmScorer)}
OTHER_DETECTOR = "The model was made with another release's speech detector, so its scores may differ a little."


class StoredModel(NamedTuple):
    """The parts of a `Verifier`."""

    extractor: Extractor
    scorer: Scorer
    calibration: GuardedCalibration | CountMap | None = None
    cautions: Sequence[str] = ()


def write_model(path: str | Path, model: StoredModel) -> None:
    extractor, scorer, calibration, cautions = model
    intake = extractor.intake
    facts = {
        "intake": {"sample_rate": intake.sample_rate, "speech_only": intake.speech_only, "detector": intake.detector},
        "embedders": [embedder.kind for embedder in extractor.embedders],
        "scorer": scorer.kind,
        "cautions": list(cautions),
    }
    arrays = {"facts": np.array(json.dumps(facts)), "fingerprint": np.array(extractor.fingerprint)}
    arrays |= nest("backend", scorer.state()) | nest("calibration", calibration.state() if calibration else {})
    for number, embedder in enumerate(extractor.embedders):
        arrays |= nest(f"chain{number}", embedder.state())
    write_arrays(path, "model", arrays | nest("own", own_code.record(extractor, scorer)), FORMAT_VERSION)


def read_model(path: str | Path, own: Iterable[Any] = (), *, embedders: bool = True) -> StoredModel:
    """Without `embedders` a model can only score vectors, and loads in a fraction of the time."""
    if names_network(path):
        return bare_network(path)
    arrays = read_arrays(path, "model")
    try:
        return _restore(arrays, {getattr(part, "kind", None) or part.name: part for part in own}, embedders)
    except Unavailable as error:
        raise InputError(f"{path}: {error}") from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path}: the model is damaged ({error}). Copy it again from the run's folder.") from None


def bare_network(name: str | Path, sample_rate: int | None = None) -> StoredModel:
    """A network with no back end, which scores by cosine. The arguments are those of `NetworkEmbedder`."""
    from .network import Network
    from .network_embedder import NetworkEmbedder

    network = Network.load(name)
    embedder = NetworkEmbedder(network, sample_rate)
    return StoredModel(
        Extractor(Intake(embedder.sample_rate), [embedder]), BackendScorer(TrainedBackend.cosine(network.dim))
    )


def _restore(arrays: dict[str, np.ndarray], own: Mapping[str, Any], with_embedders: bool) -> StoredModel:
    facts = json.loads(str(arrays["facts"]))
    if "chains" in facts:
        facts, arrays = version1.migrate(facts, arrays)
    if "intake" not in facts:
        facts, arrays = version2.migrate(facts, arrays)
    scorer_class = _known(facts["scorer"], {**SCORERS, **own})
    embedders = [
        _embedder_class(kind, own).from_state(unnest(f"chain{number}", arrays), own)
        for number, kind in enumerate(facts["embedders"])
        if with_embedders or not scorer_class.uses_vectors
    ]
    stored, cautions = facts["intake"], [str(each) for each in facts["cautions"]]
    rate = stored["sample_rate"] or (embedders[0].sample_rate if embedders else 0)
    extractor = Extractor(Intake(int(rate), bool(stored["speech_only"])), embedders)
    scorer = scorer_class.from_state(unnest("backend", arrays), embedders)
    if with_embedders:
        cautions += own_code.check(unnest("own", arrays), extractor, scorer)
        if stored["detector"] not in (None, extractor.intake.detector):
            cautions.append(OTHER_DETECTOR)
    if fingerprint := str(arrays["fingerprint"]):
        extractor = extractor.known_as(fingerprint)
    state = unnest("calibration", arrays)
    calibration = (CountMap if "counts" in state else GuardedCalibration).from_state(state) if state else None
    return StoredModel(extractor, scorer, calibration, list(dict.fromkeys(cautions)))


def _known(kind: str, classes: Mapping[str, Any]) -> Any:
    if kind not in classes:
        raise Unavailable(f"it needs {kind!r}, which a recipe defined. From Python, pass that to Verifier.load.")
    return classes[kind]


def _embedder_class(kind: str, named: Mapping[str, Any]) -> type[Embedder]:
    if kind not in EMBEDDERS:
        return _known(kind, named)
    module, name = EMBEDDERS[kind]
    return getattr(import_module(f".{module}", __package__), name)
