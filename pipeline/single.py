"""A single-system run: train, calibrate, score the protocol, and write the model, the scores and the report."""

import json
from collections.abc import Sequence

import numpy as np
import polars as pl

from ..errors import InputError
from ..evaluation import Metrics
from ..features import FrontEnd
from .cache.digests import digest, digest_arrays, digest_buffers
from .corpora import Corpus, Protocol, drop_utterances, overlap_notes, with_protocol, with_role, write_manifest
from .count_calibration import CountCalibration
from .crossfit import has_cross_session_targets, held_out_trials
from .experiment import Experiment
from .formats.atomic import replacing
from .formats.scores import write_scores
from .formats.trials import write_trials
from .reports import Report, format_metrics
from .scoring import Scorer
from .settings import PldaSettings
from .system import System, indexed, prepare
from .verifier import Verifier

SINGLE_SESSION = "The model was calibrated on single-session data, so its LLRs are overconfident across sessions."
UNCALIBRATED = "There were too few training speakers to calibrate on, so the scores are not likelihood ratios."


def run_system(
    experiment: Experiment,
    corpus: Corpus,
    *,
    title: str,
    cautions: Sequence[str] = (),
    more_front_ends: Sequence[FrontEnd] = (),
) -> Metrics:
    """Run the `System` that the settings describe on `corpus`. `cautions` stay with the model, for `verify`."""
    experiment.folder.require_free("utterances.csv", "enroll.txt")
    corpus = with_protocol(corpus, experiment.settings.seed)
    _require_trainable(experiment.settings.plda, with_role(corpus.utterances, "plda"))
    system = System(experiment, corpus.utterances, fit_sizes=True, more_front_ends=more_front_ends)
    prepare(system)
    corpus = drop_utterances(corpus, system.skipped)
    protocol, table = corpus.protocol, corpus.utterances
    assert protocol is not None
    scorer = system.scorer()
    scores, calibration = _calibrated_scores(system, protocol, scorer)

    cautions = list(cautions)
    if not calibration.trained:
        cautions.append(UNCALIBRATED)
    elif not (corpus.has_sessions and has_cross_session_targets(with_role(table, "calibration"))):
        cautions.append(SINGLE_SESSION)
    with experiment.stage("report"):
        overlaps = overlap_notes(table, protocol, system.digests(table))
        for note in [*cautions, *corpus.notes, *overlaps, *(scorer.backend.notes_ if scorer.backend else ())]:
            experiment.note(note)
        model = Verifier(
            [chain.embedder() for chain in system.chains], scorer, calibration, system.fingerprint, cautions
        )
        model.save(experiment.output("model.npz"))
        _write_lists(experiment, table, protocol, scores)
        return _write_results(system, protocol, scores, title)


def _require_trainable(plda: PldaSettings, training: pl.DataFrame) -> None:
    """What the back end would refuse, as far as the table shows it, before the long stages."""
    speakers = training["speaker"].n_unique()
    if plda.scorer == "plda" and speakers == training.height:
        raise InputError(
            f"Each of the {speakers} training speakers has one recording, so PLDA cannot learn how a speaker varies. "
            "Check the speaker labels, add recordings, or set plda.scorer=cosine."
        )
    if plda.lda_dim and plda.lda_dim >= speakers:
        raise InputError(
            f"plda.lda_dim is {plda.lda_dim}, but {speakers} training speakers allow at most {speakers - 1}. "
            "Lower it or add speakers."
        )


def _enroll_counts(protocol: Protocol) -> np.ndarray:
    models, model_index = indexed(protocol.trials["model"])
    return np.array([len(protocol.enroll[model]) for model in models])[model_index]


def _protocol_digest(system: System, protocol: Protocol) -> str:
    (models, model_index), (tests, test_index) = indexed(protocol.trials["model"]), indexed(protocol.trials["test"])
    pairs = digest_buffers(model_index, test_index, protocol.trials["target"].to_numpy())
    return digest([[system.digests(protocol.enroll[model]) for model in models], system.digests(tests), pairs])


def _inputs(system: System, scorer: Scorer, protocol: Protocol) -> dict[str, object]:
    backend = scorer.backend and digest_arrays(scorer.backend.state())
    trials = _protocol_digest(system, protocol)
    return {
        "system": system.fingerprint,
        "back end": backend,
        "plda.rule": scorer.rule,
        "plda.relevance": scorer.relevance,
        "trials": trials,
    }


def _scores(system: System, protocol: Protocol, scorer: Scorer) -> np.ndarray:
    inputs = _inputs(system, scorer, protocol)
    return system.experiment.cached("scores", inputs, lambda: {"scores": system.score(protocol, scorer)})["scores"]


def _calibrated_scores(system: System, protocol: Protocol, scorer: Scorer) -> tuple[np.ndarray, CountCalibration]:
    parts = [
        (_scores(own, trials, fold_scorer), trials.trials["target"].to_numpy(), _enroll_counts(trials))
        for own, fold_scorer, trials in held_out_trials(system)
    ]
    nothing = (np.empty(0), np.empty(0, bool), np.empty(0, int))
    calibration = CountCalibration.fit(*map(np.concatenate, zip(nothing, *parts, strict=True)))
    return calibration.transform(_scores(system, protocol, scorer), _enroll_counts(protocol)), calibration


def _write_lists(experiment: Experiment, table: pl.DataFrame, protocol: Protocol, scores: np.ndarray) -> None:
    write_manifest(experiment.output("utterances.csv"), table)
    with replacing(experiment.output("enroll.txt")) as partial:
        lines = (" ".join([model, *names]) + "\n" for model, names in protocol.enroll.items())
        partial.write_text("".join(lines), encoding="utf-8")
    write_trials(experiment.output("trials.txt"), protocol.trials)
    write_scores(experiment.output("scores.txt"), protocol.trials.with_columns(score=scores))


def _write_results(system: System, protocol: Protocol, scores: np.ndarray, title: str) -> Metrics:
    experiment, settings, trials = system.experiment, system.settings, system.scored(protocol, scores)
    subsets = {}
    tests = protocol.trials.select(id=pl.col("test").cast(pl.String)).join(
        system.utterances, on="id", how="left", maintain_order="left"
    )
    for (condition,), _ in tests.drop_nulls("condition").sort("condition").group_by("condition", maintain_order=True):
        part = trials.select((tests["condition"] == condition).fill_null(False).to_numpy())
        if 0 < part.labels.sum() < len(part) < len(trials):
            subsets[str(condition)] = part
    results = {
        name: part.measure(settings.evaluation.p_target, seed=settings.seed)
        for name, part in {"all": trials, **subsets}.items()
    }
    report = Report(title)
    report.add_metrics(results)
    report.add_score_plots(trials, subsets.items())
    experiment.write_report(report, settings)
    conditions = {name: results[name].as_dict() for name in subsets}
    facts = {"conditions": conditions, "notes": experiment.notes, "skipped_utterances": len(system.skipped)}
    facts |= {"seconds": experiment.seconds, "settings": settings.flat()}
    with replacing(experiment.output("results.json")) as partial:
        partial.write_text(json.dumps({"format": 1, **results["all"].as_dict(), **facts}, indent=2) + "\n")
    print(format_metrics(results))
    return results["all"]
