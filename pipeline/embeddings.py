"""The back end from file to file: what the `ivkit backend` commands do. Each function returns its notes."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
import xxhash

from ..errors import InputError
from ..plda import RULES, Rule, TrainedBackend
from ..plda.validation import check_choice
from .formats.archive import read_kind
from .formats.backends import StoredBackend, read_backend, write_backend
from .formats.diarization import DIARIZATION_FILES, write_diarization
from .formats.kaldi_plda import KALDI_FILES, write_kaldi_plda
from .formats.lists import read_groups, read_mapping
from .formats.outputs import refuse_overwrite
from .formats.pairs import places
from .formats.quoting import quoted
from .formats.scores import write_scores
from .formats.trials import read_trials
from .formats.vectors import Vectors, read_vectors
from .model.embedder import Embedded
from .model.files import read_model
from .model.scorers import BackendScorer
from .model.verifier import Verifier

File = str | Path
_SKIP = "Add it, or pass --missing skip."


def train_backend(
    vectors: File,
    utt2spk: File,
    model: File,
    *,
    cohort: File | None = None,
    skip_missing: bool = False,
    **settings: Any,
) -> list[str]:
    """Train on the vectors that `utt2spk` labels, and write `model`. `settings` are the parameters of `Backend`."""
    from ..plda import Backend  # Only training pays for importing scikit-learn.

    refuse_overwrite(model, [vectors, utt2spk, cohort])
    backend = Backend(**settings)
    if cohort is not None and backend.normalization == "none":
        raise InputError(f"the cohort {cohort} would not be used. Also set normalization to s-norm or adaptive.")
    named, speakers = read_vectors(vectors), read_mapping(utt2spk)
    rows = _rows(named)
    labelled = sorted(name for name in speakers if name in rows)
    notes = []
    if absent := [name for name in speakers if name not in rows]:
        if not labelled or not skip_missing:
            raise InputError(
                f"{utt2spk}: no vector for {quoted(absent[0])} in {vectors}, which lacks {len(absent):,} of the "
                f"{len(speakers):,} utterances. {_SKIP if labelled else _same_identifiers(named)}"
            )
        notes.append(f"Skipped {len(absent):,} labelled utterances that have no vector.")
    if unlabelled := len(rows) - len(labelled):
        notes.append(f"Left out {unlabelled:,} vectors that {utt2spk} does not label.")
    training, labels = named.vectors[[rows[name] for name in labelled]], [speakers[name] for name in labelled]
    members = None if cohort is None else _read_matching(cohort, vectors, training.shape[1], named.fingerprint).vectors
    try:
        backend.fit(training, labels, cohort=members)
    except InputError as error:
        raise InputError(f"training on {vectors} and {utt2spk}: {error}") from None
    write_backend(model, StoredBackend(backend.trained_, named.fingerprint, _digests(training)))
    return [f"Trained on {len(labels):,} vectors of {len(set(labels)):,} speakers.", *notes, *backend.notes_]


def score_trials(
    model: File,
    vectors: File,
    trials: File,
    scores: File,
    *,
    enroll: File | None = None,
    rule: Rule | None = None,
    skip_missing: bool = False,
    kaldi_length_norm: bool = True,
) -> list[str]:
    """Write `model test score` for each trial, in the list's order.

    `enroll` lists each model's utterances; without it, a trial's model is the name of one vector.
    A run's `model.npz` brings its own `rule` and its calibration; otherwise the rule is "ivector-average" by default.
    `kaldi_length_norm` is ivector-plda-scoring's --normalize-length, and concerns only Kaldi's models.
    """
    refuse_overwrite(scores, [model, vectors, trials, enroll])
    stored, notes = read_backend(model), []
    backend = stored.backend if kaldi_length_norm else replace(stored.backend, kaldi_length_norm=False)
    named = _read_matching(vectors, model, backend.input_dim, stored.fingerprint)
    verifier = _verifier(model, backend, rule, notes)
    rows, listed = _rows(named), read_trials(trials)

    models = listed["model"].unique().to_list()
    if enroll is None:
        members = {name: [rows[name]] for name in models if name in rows}
    else:
        members = _enrolled_rows(enroll, set(models), rows, skip_missing, notes)
    tests = sorted(name for name in listed["test"].unique() if name in rows)
    models = sorted(members)
    model_index, test_index = places(listed["model"], models), places(listed["test"], tests)
    if (missing := (model_index < 0) | (test_index < 0)).any():
        first = int(missing.argmax())
        if missing.all() or not skip_missing:
            side = "model" if model_index[first] < 0 else "test"
            lacking, source = ("enrolment", enroll) if side == "model" and enroll else ("vector", vectors)
            remedy = _SKIP if models and tests else _same_identifiers(named)
            if not models:
                remedy = "Use the same model names in both." if enroll else f"{remedy} Or name models with --enroll."
            raise InputError(
                f"{trials}:{listed['line'][first]}: no {lacking} for {quoted(listed[side][first])} in {source} "
                f"({missing.sum():,} of the {len(missing):,} trials cannot be scored). {remedy}"
            )
        notes.append(f"Skipped {missing.sum():,} of {len(missing):,} trials that lack a vector or an enrolment.")
        listed, model_index, test_index = (
            listed.filter(pl.Series(~missing)),
            model_index[~missing],
            test_index[~missing],
        )

    enroll_rows, test_rows = [row for name in models for row in members[name]], [rows[name] for name in tests]
    embedded = Embedded(named.vectors, named.measures)
    enrolled = verifier.enroll(embedded[enroll_rows], [len(members[name]) for name in models])
    values = verifier.score(enrolled, embedded[test_rows], (model_index, test_index))
    write_scores(scores, listed.select("model", "test", score=pl.Series(values.astype(np.float32))))
    overlaps = _overlap_notes(named, enroll_rows, test_rows, stored.training_digests)
    return [f"Scored {len(values):,} trials.", *notes, *overlaps]


def _verifier(model: File, backend: TrainedBackend, rule: Rule | None, notes: list[str]) -> Verifier:
    """What scores vectors as `model` does. A calibration holds only for the rule that it was trained with."""
    check_choice("the rule", rule or RULES[0], RULES)
    if read_kind(model) == "model":
        whole = Verifier(*read_model(model, embedders=False))
        if isinstance(whole.scorer, BackendScorer) and rule in (None, whole.scorer.rule):
            notes.extend(whole.cautions)
            return whole
        notes.append(f"{model} was calibrated for another rule than {rule}, so these scores are not calibrated.")
    return Verifier([], BackendScorer(backend, rule or "ivector-average"))


def adapt_backend(
    model: File, vectors: File, adapted: File, *, within_share: float = 0.75, between_share: float = 0.25
) -> list[str]:
    """Write `adapted`: the back end of `model`, adapted to unlabelled `vectors` of a new domain."""
    refuse_overwrite(adapted, [model, vectors])
    stored = read_backend(model)
    named = _read_matching(vectors, model, stored.backend.input_dim, stored.fingerprint)
    ordered = named.vectors[np.argsort(named.ids)]
    backend = stored.backend.adapt(ordered, within_share=within_share, between_share=between_share)
    write_backend(adapted, replace(stored, backend=backend))
    return [backend.notes[-1]]


def export_backend(model: File, folder: File, *, to: Literal["kaldi", "pyannote"]) -> list[str]:
    """Write the back end of `model` into `folder`, as Kaldi's programs or pyannote's VBx clustering load it."""
    writers = {"kaldi": (KALDI_FILES, write_kaldi_plda), "pyannote": (DIARIZATION_FILES, write_diarization)}
    check_choice("the export format", to, list(writers))
    names, write = writers[to]
    for name in names:
        refuse_overwrite(Path(folder) / name, [model])
    backend = read_backend(model).backend
    write(folder, backend)
    lost = [] if backend.cohort is None else ["Score normalisation is not exported."]
    return [f"Wrote {', '.join(names)} in {folder}.", *lost]


def _read_matching(path: File, reference: File, dim: int, fingerprint: str | None) -> Vectors:
    """Read vectors that must come from the same extractor as `reference`."""
    named, remedy = read_vectors(path), "Use vectors of the same extractor throughout."
    if named.vectors.shape[1] != dim:
        raise InputError(f"{path} has {named.vectors.shape[1]} dimensions, but {reference} has {dim}. {remedy}")
    if fingerprint and named.fingerprint and fingerprint != named.fingerprint:
        raise InputError(
            f"{path} comes from the extractor {named.fingerprint}, but {reference} from {fingerprint}. {remedy}"
        )
    return named


def _rows(named: Vectors) -> dict[str, int]:
    return {name: row for row, name in enumerate(named.ids)}


def _same_identifiers(named: Vectors) -> str:
    return f"Use the same identifiers in both: the vectors' first is {quoted(named.ids[0])}."


def _enrolled_rows(
    path: File, models: set[str], rows: dict[str, int], skip_missing: bool, notes: list[str]
) -> dict[str, list[int]]:
    """The rows of the vectors of each of `models` that has any."""
    groups = {model: names for model, names in read_groups(path).items() if model in models}
    if absent := [(model, name) for model, names in groups.items() for name in names if name not in rows]:
        if not skip_missing:
            model, name = absent[0]
            raise InputError(f"{path}: no vector for {quoted(name)}, which enrols {quoted(model)}. {_SKIP}")
        notes.append(f"Skipped {len(absent):,} enrolment utterances that have no vector.")
    found = {model: sorted(rows[name] for name in names if name in rows) for model, names in groups.items()}
    return {model: own for model, own in found.items() if own}


def _digests(vectors: np.ndarray) -> np.ndarray:
    rows = np.ascontiguousarray(vectors, dtype=np.float32)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, rows), np.uint64, len(rows))


def _overlap_notes(named: Vectors, enroll_rows: list[int], test_rows: list[int], training: np.ndarray) -> list[str]:
    """Report what makes results look better than they are."""
    digests, notes = _digests(named.vectors), []
    if seen := np.isin(digests[np.union1d(enroll_rows, test_rows)], training).sum():
        notes.append(f"{seen:,} of the scored vectors also trained the back end, so results will be optimistic.")
    enrolled = dict(zip(digests[enroll_rows].tolist(), enroll_rows, strict=True))
    pairs = zip(digests[test_rows].tolist(), test_rows, strict=True)
    if twins := [(row, enrolled[digest]) for digest, row in pairs if enrolled.get(digest, row) != row]:
        test, twin = (quoted(named.ids[row]) for row in twins[0])
        notes.append(f"{len(twins):,} test vectors are enrolled under another name too, such as {test} as {twin}.")
    return notes
