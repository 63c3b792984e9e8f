"""The back end from file to file: what the `ivkit backend` commands do. Each function returns its notes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from ..errors import InputError
from ..plda import RULES, Rule, TrainedBackend
from ..plda.enrollment import starts_of
from ..plda.moments import training_bytes
from ..plda.normalization import sample_cohort
from ..plda.validation import MAX_DIM, check_choice
from .formats.archive import read_kind
from .formats.backends import StoredBackend, read_backend, write_backend
from .formats.diarization import write_diarization
from .formats.kaldi_plda import write_kaldi_plda
from .formats.lists import read_groups, read_mapping
from .formats.memory import require_memory
from .formats.nist_names import respell
from .formats.outputs import refuse_overwrite
from .formats.pairs import places
from .formats.quoting import quoted
from .formats.scores import write_scores
from .formats.trials import read_trials, trial_notes
from .formats.vectors import Vectors, read_vectors, unusable_rows
from .model.embedded import Embedded
from .model.extractor import Extractor
from .model.files import read_model
from .model.finding import COPIED, NO_MEASURES, NO_RATIOS
from .model.plausibility import digests, domain_notes, overlap_notes
from .model.recording import Intake
from .model.scorers import BackendScorer, Pairs
from .model.verifier import Verifier

File = str | Path
_SKIP = "Add it, or pass --missing skip."
# The numbers in the models, and in the tests, that are scored at a time.
CHUNK_VALUES = 1 << 22


def train_backend(
    vectors: File,
    utt2spk: File,
    model: File,
    *,
    utt2session: File | None = None,
    cohort: File | None = None,
    skip_missing: bool = False,
    **settings: Any,
) -> list[str]:
    """Train on the vectors that `utt2spk` labels, and write `model`. `settings` are the parameters of `Backend`.

    `utt2session` names each utterance's recording session, for the automatic choice of whitening and shrinkage.
    """
    from ..plda import Backend  # Only training pays for importing scikit-learn.

    refuse_overwrite(model, [vectors, utt2spk, utt2session, cohort], "backend")
    backend, notes = Backend(**settings), []
    if cohort is not None and backend.normalization == "none":
        raise InputError(f"the cohort {cohort} would not be used. Also set normalization to s-norm or adaptive.")
    speakers = read_mapping(utt2spk)
    sessions = None if utt2session is None else _sessions(utt2session, speakers)
    named, rows = _read_usable(vectors, skip_missing, notes)
    labelled = sorted(name for name in speakers if name in rows)
    if absent := [name for name in speakers if name not in rows]:
        if not labelled or not skip_missing:
            raise InputError(
                f"{utt2spk}: no vector for {quoted(absent[0])} in {vectors}, which lacks {len(absent):,} of the "
                f"{len(speakers):,} utterances. {_SKIP if labelled else _same_identifiers(named, vectors)}"
            )
        notes.append(f"Skipped {len(absent):,} labelled utterances that have no vector.")
    if unlabelled := len(rows) - len(labelled):
        notes.append(f"Left out {unlabelled:,} vectors that {utt2spk} does not label.")
    training, labels = _gather(named.vectors, [rows[name] for name in labelled]), _codes(speakers, labelled)
    given: dict[str, Any] = {"sessions": sessions and _codes(sessions, labelled)}
    if cohort is not None:
        members, rows = _read_usable(cohort, skip_missing, notes)
        _check_match(members, cohort, vectors, training.shape[1], named.fingerprint)
        given["cohort"] = members.vectors[[rows[name] for name in sorted(rows)]]
        given["cohort_speakers"] = [speakers.get(name, f" {name}") for name in sorted(rows)]
    fingerprint, count = named.fingerprint, int(labels.max()) + 1
    del named, rows, speakers, sessions, labelled  # A million names take a third as much memory as their vectors.
    try:
        if training.shape[1] <= MAX_DIM:
            needed = training_bytes(training, count if backend.needs_speakers else 1)
            require_memory(needed, "training", "Use fewer vectors or dimensions, or a machine with more memory.")
        backend.fit(training, labels, **given)
    except InputError as error:
        raise InputError(f"training on {vectors} and {utt2spk}: {error}") from None
    stored = StoredBackend(backend.trained_, fingerprint, digests(training))
    write_backend(model, stored)
    if repeats := len(labels) - len(np.unique(stored.training_digests)):
        notes.append(f"{repeats:,} training vectors are exact copies of others, which makes speakers look steady.")
    return [f"Trained on {len(labels):,} vectors of {count:,} speakers.", *notes, *backend.notes_]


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

    `model` is a back end, a run's `model.npz`, Kaldi's `plda` or its folder, or "cosine", which needs no training.
    `enroll` lists each model's utterances; without it, a trial's model is the name of one vector.
    A run's `model.npz` brings its own `rule` and its calibration; otherwise the rule is "ivector-average" by default.
    `kaldi_length_norm` is ivector-plda-scoring's --normalize-length, and concerns only Kaldi's models.
    """
    refuse_overwrite(scores, [model, vectors, trials, enroll], "scores")
    listed = read_trials(trials)
    notes, groups = trial_notes(listed), None if enroll is None else read_groups(enroll)
    stored, named, rows = _read_with_backend(model, vectors, skip_missing, notes)
    backend = stored.backend if kaldi_length_norm else replace(stored.backend, kaldi_length_norm=False)
    verifier = _verifier(model, backend, rule, bool(named.measures), notes)

    models, tests = (sorted(listed[side].unique()) for side in ("model", "test"))
    wanted = models if groups is None else [name for model in models for name in groups.get(model, ())]
    rows |= {name: rows[other] for name, other in respell([*wanted, *tests], rows).items()}
    if groups is None:
        models = [name for name in models if name in rows]
        members, sizes = np.array([rows[name] for name in models], np.intp), np.ones(len(models), np.intp)
    else:
        if absent := [(model, name) for model in models for name in groups.get(model, ()) if name not in rows]:
            if not skip_missing:
                owner, name = map(quoted, absent[0])
                raise InputError(f"{enroll}: no vector for {name}, which enrols {owner}. {_SKIP}")
            notes.append(f"Skipped {len(absent):,} enrolment utterances that have no vector.")
        found = {model: sorted(rows[name] for name in groups.get(model, ()) if name in rows) for model in models}
        models = [model for model in models if found[model]]
        members = np.array([row for model in models for row in found[model]], np.intp)
        sizes = np.array([len(found[model]) for model in models], np.intp)
    tests = [name for name in tests if name in rows]
    model_index, test_index = places(listed["model"], models), places(listed["test"], tests)
    if (missing := (model_index < 0) | (test_index < 0)).any():
        first = int(missing.argmax())
        if missing.all() or not skip_missing:
            side = "model" if model_index[first] < 0 else "test"
            lacking, source = ("enrolment", enroll) if side == "model" and enroll else ("vector", vectors)
            remedy = _SKIP if models and tests else _same_identifiers(named, vectors)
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

    test_rows, pairs = np.array([rows[name] for name in tests], np.intp), (model_index, test_index)
    del rows, models, tests, wanted
    embedded, values = (
        Embedded(named.vectors, named.measures, (), named.signatures),
        np.empty(len(model_index), np.float32),
    )
    unsupported, copied = np.zeros((2, len(values)), bool)
    for part, own, used, local in _chunks(sizes, len(test_rows), pairs, max(1, CHUNK_VALUES // backend.input_dim)):
        enrolled = verifier.enroll(embedded[members[np.repeat(own, sizes)]], sizes[own])
        values[part], support, copied[part] = verifier.assess(enrolled, embedded[test_rows[used]], local)
        unsupported[part] = support == 0
    if verifier.calibrated:  # Its own reference has judged the vectors.
        notes += _ratio_notes(listed["test"], unsupported, copied)
    else:
        sides = {f"the enrolment vectors in {vectors}": members, f"the test vectors in {vectors}": test_rows}
        samples = {side: named.vectors[sample_cohort(used)] for side, used in sides.items()}
        notes += domain_notes(backend, samples, values[~listed["target"].to_numpy()] if "target" in listed else None)
    write_scores(scores, listed.select("model", "test", score=pl.Series(values)))
    plain = None if verifier.calibrated else pairs
    notes += overlap_notes(named.ids, named.vectors, members, sizes, test_rows, plain, stored.training_digests)
    return [f"Scored {len(values):,} trials.", *notes]


def _ratio_notes(tests: pl.Series, unsupported: np.ndarray, copied: np.ndarray) -> list[str]:
    """Why trials have no likelihood ratio, or one from fewer recordings. Each argument has a row for each trial."""
    notes = []
    if unfamiliar := np.count_nonzero(unsupported & ~copied):
        notes.append(NO_RATIOS.format(unfamiliar))
    if copied.any():
        notes.append(COPIED.format(copied.sum(), quoted(tests[int(copied.argmax())]), (copied & unsupported).sum()))
    return notes


def _chunks(sizes: np.ndarray, tests: int, pairs: Pairs, most: int) -> Iterator[tuple[Any, np.ndarray, Any, Pairs]]:
    """Trials that use about `most` enrolment and test vectors: their places, a mask of models, the tests, the pairs."""
    if sizes.sum() + tests <= 2 * most:
        yield slice(None), np.ones(len(sizes), bool), slice(None), pairs
        return
    blocks = starts_of(sizes) // most
    trial_blocks = blocks[pairs[0]]
    for block in np.unique(trial_blocks):
        trials, own = np.flatnonzero(trial_blocks == block), blocks == block
        used, columns = np.unique(pairs[1][trials], return_inverse=True)
        for start in range(0, len(used), most):
            inside = columns // most == start // most
            local = pairs[0][trials[inside]] - own.argmax(), columns[inside] - start
            yield trials[inside], own, used[start : start + most], local


def _verifier(model: File, backend: TrainedBackend, rule: Rule | None, measured: bool, notes: list[str]) -> Verifier:
    """What scores vectors as `model` does. A calibration holds only for the rule that it was trained with."""
    check_choice("the rule", rule or RULES[0], RULES)
    if read_kind(model) == "model":
        whole = Verifier(**read_model(model, embedders=False)._asdict())
        if isinstance(whole.scorer, BackendScorer) and rule in (None, whole.scorer.rule):
            notes.extend(whole.cautions)
            if not whole.calibrated:
                notes.append(f"{model} is not calibrated, so these are plain scores and not likelihood ratios.")
            elif not measured:
                notes.append(NO_MEASURES)
                return replace(whole, calibration=None)
            return whole
        notes.append(f"{model} was calibrated for another rule than {rule}, so these scores are not calibrated.")
    return Verifier(Extractor(Intake(0), []), BackendScorer(backend, rule or "ivector-average"))


def adapt_backend(
    model: File,
    vectors: File,
    adapted: File,
    *,
    within_share: float = 0.75,
    between_share: float = 0.25,
    skip_missing: bool = False,
) -> list[str]:
    """Write `adapted`: the back end of `model`, adapted to unlabelled `vectors` of a new domain.

    If `model` is "cosine", the result is a cosine after centring on `vectors`.
    """
    refuse_overwrite(adapted, [model, vectors], "backend")
    notes = []
    stored, named, rows = _read_with_backend(model, vectors, skip_missing, notes)
    ordered = _gather(named.vectors, [rows[name] for name in sorted(rows)])
    backend = stored.backend.adapt(ordered, within_share=within_share, between_share=between_share)
    write_backend(adapted, replace(stored, backend=backend))
    if read_kind(model) == "model":
        notes.append("The result is a back end alone, without the calibration. `ivkit adapt` gives a whole model.")
    try:  # Adaptation is meant for unusual vectors, so it warns only of those that scoring would refuse.
        domain_notes(stored.backend, {"they": sample_cohort(ordered)})
    except InputError:
        notes.append(f"Warning: {vectors} is very unlike the training vectors. Check that the extractor is the same.")
    return [backend.notes[-1], *notes]


def export_backend(model: File, folder: File, *, to: Literal["kaldi", "pyannote"]) -> list[str]:
    """Write the back end of `model` into `folder`, as Kaldi's programs or pyannote's VBx clustering load it."""
    writers = {"kaldi": write_kaldi_plda, "pyannote": write_diarization}
    check_choice("the export format", to, list(writers))
    backend = read_backend(model).backend
    notes = list(writers[to](folder, backend))
    if backend.cohort is not None:
        notes.append("Score normalisation is not exported.")
    if read_kind(model) == "model":
        notes.append("The calibration is not exported.")
    return notes


def _read_usable(path: File, skip: bool, notes: list[str]) -> tuple[Vectors, dict[str, int]]:
    """A file's vectors, and the row of each name. With `skip`, the names leave out the unusable ones."""
    named = read_vectors(path, finite=False)
    if faults := unusable_rows(named.vectors):
        first, cause = next(iter(faults.items()))
        example = f"{quoted(named.ids[first])} {cause}"
        if not skip or len(faults) == len(named.ids):
            raise InputError(
                f"{path}: the vector {example} ({len(faults):,} of {len(named.ids):,} are unusable). "
                f"Extract it again{'' if skip else ', or pass --missing skip'}."
            )
        notes.append(f"Skipped {len(faults):,} unusable vectors in {path}: for example, {example}.")
    return named, {name: row for row, name in enumerate(named.ids) if row not in faults}


def _read_with_backend(
    model: File, vectors: File, skip: bool, notes: list[str]
) -> tuple[StoredBackend, Vectors, dict[str, int]]:
    stored = None if str(model) == "cosine" and not Path(model).is_file() else read_backend(model)
    named, rows = _read_usable(vectors, skip, notes)
    if stored is None:
        if (dim := named.vectors.shape[1]) > MAX_DIM:
            raise InputError(f"{vectors} has {dim} dimensions, and the limit is {MAX_DIM}. Is each vector a row?")
        stored = StoredBackend(TrainedBackend.cosine(dim), named.fingerprint)
    elif Path(model).name == "plda" and (Path(model).parent / "mean.vec").is_file():
        hint = f"To apply the mean.vec and transform.mat beside {model} too, name their folder as the model."
        if named.vectors.shape[1] != stored.backend.input_dim:
            raise InputError(f"{vectors} does not have the {stored.backend.input_dim} dimensions of {model}. {hint}")
        notes.append(hint)
    _check_match(named, vectors, model, stored.backend.input_dim, stored.fingerprint)
    return stored, named, rows


def _check_match(named: Vectors, path: File, reference: File, dim: int, fingerprint: str | None) -> None:
    """Refuse vectors that do not come from the same extractor as `reference`."""
    remedy = "Use vectors of the same extractor throughout."
    if named.vectors.shape[1] != dim:
        raise InputError(f"{path} has {named.vectors.shape[1]} dimensions, but {reference} has {dim}. {remedy}")
    if fingerprint and named.fingerprint and fingerprint != named.fingerprint:
        raise InputError(
            f"{path} comes from the extractor {named.fingerprint}, but {reference} from {fingerprint}. {remedy}"
        )


def _same_identifiers(named: Vectors, path: File) -> str:
    if Path(path).suffix.lower() == ".npy" and named.ids[0] == "0":
        return f"List the names of its rows, one on each line, in {Path(path).with_suffix('.ids')}."
    return f"Use the same identifiers in both: the vectors' first is {quoted(named.ids[0])}."


def _sessions(path: File, speakers: dict[str, str]) -> dict[str, str]:
    sessions = read_mapping(path)
    if absent := [name for name in speakers if name not in sessions]:
        raise InputError(f"{path}: no session for {quoted(absent[0])}, or for {len(absent) - 1:,} more. Add them.")
    return sessions


def _codes(labels: dict[str, str], names: list[str]) -> np.ndarray:
    return pl.Series([labels[name] for name in names]).rank("dense").to_numpy().astype(np.intp) - 1


def _gather(vectors: np.ndarray, rows: list[int]) -> np.ndarray:
    """`vectors[rows]`, made inside `vectors` a few columns at a time, so that a large set is held only once."""
    index = np.array(rows)
    for start in range(0, vectors.shape[1], 16):
        vectors[: len(index), start : start + 16] = vectors[index, start : start + 16]
    return vectors[: len(index)]
