"""A single-system run: train, calibrate, score the protocol, and write the model, the scores and the report."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ...errors import InputError
from ...evaluation import Metrics, link_speakers
from ..corpora import Corpus, Protocol, among, drop_utterances, overlap_notes, with_protocol, with_role, write_manifest
from ..corpora.corpus import without_training_copies
from ..formats.scores import write_scores
from ..formats.trials import write_trials
from ..model.copies import find_copies
from ..model.verifier import Verifier
from ..reports import Report, format_metrics
from ..settings import PldaSettings
from .calibration import calibrate
from .experiment import Experiment
from .folds import has_cross_session_targets
from .networks import suit_network
from .system import System, prepare

SINGLE_SESSION = "The model was calibrated on single-session data, so its LLRs are overconfident across sessions."
UNCALIBRATED = (
    "The training speakers were too few, or too hard to tell apart, to calibrate on. So the scores are not likelihood "
    "ratios."
)


def run_system(
    experiment: Experiment, corpus: Corpus, *, title: str, cautions: Sequence[str] = (), **options: Any
) -> Metrics:
    """Do all that `baseline` does on `corpus`, with `options` for the `System`. `cautions` stay with the model."""
    corpus = trainable(experiment, corpus)
    system = System(experiment, corpus.utterances, fit_sizes=True, set_aside=True, **options)
    prepare(system)
    model = replace(system.model(calibration=calibrate(system)), cautions=cautions)
    return report_system(system, corpus, model, title=title)


def trainable(experiment: Experiment, corpus: Corpus) -> Corpus:
    """The corpus with a protocol, once it is clear that the back end can be trained and the results written."""
    experiment.folder.results.require_free("utterances.csv", "enroll.txt")
    if not experiment.settings.data.speech_only:
        experiment.settings = experiment.settings.change({"data.speech_only": True})
        experiment.note("data.speech_only is ignored: a saved model always cuts to speech, and so does its run.")
    corpus = with_protocol(corpus, experiment.settings.seed)
    suit_network(experiment, corpus.utterances)
    _require_trainable(experiment.settings.plda, with_role(corpus.utterances, "plda"))
    return corpus


def report_system(system: System, corpus: Corpus, model: Verifier, *, title: str) -> Metrics:
    """Score the corpus's trials with `model`, and write it, the scores, the lists and the report."""
    skipped = without_training_copies(corpus.utterances).filter(among("id", system.skipped)).height
    experiment, corpus = system.experiment, drop_utterances(corpus, system.skipped)
    protocol, table, cautions = corpus.protocol, corpus.utterances, list(model.cautions)
    assert protocol is not None
    scores = system.score(protocol, model)
    if model.calibration is None:
        cautions.append(UNCALIBRATED)
    elif not (corpus.has_sessions and has_cross_session_targets(with_role(table, "calibration"))):
        cautions.append(SINGLE_SESSION)
    if model.guarded:
        cautions += model.guarded.cautions
    with experiment.stage("report"):
        overlaps = overlap_notes(table, protocol, _recordings(system, table))
        for note in [*cautions, *corpus.notes, *overlaps, *model.scorer.notes]:
            experiment.note(note)
        replace(model, cautions=cautions).save(experiment.output("model.npz"))
        _write_lists(experiment, system.training.table.filter(among("id", table["id"])), protocol, scores)
        return _write_results(system, protocol, scores, title, skipped)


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


def _recordings(system: System, table: pl.DataFrame) -> np.ndarray:
    """A code for each row, which a scored row shares with its copies."""
    originals = table.with_row_index("row").filter(pl.col("transform").is_null())
    scored, rows = with_role(originals, "enroll", "test"), originals["row"].to_numpy()
    first, second = find_copies(system.embedded(scored), system.embedded(originals)).T
    return link_speakers(table.height, scored["row"].to_numpy()[first], rows[second])


def _write_lists(experiment: Experiment, table: pl.DataFrame, protocol: Protocol, scores: np.ndarray) -> None:
    write_manifest(experiment.output("utterances.csv"), table)
    lines = (" ".join([model, *names]) + "\n" for model, names in protocol.enroll.items())
    experiment.output("enroll.txt").write_text("".join(lines), encoding="utf-8")
    write_trials(experiment.output("trials.txt"), protocol.trials)
    write_scores(experiment.output("scores.txt"), protocol.trials.with_columns(score=scores))


def _write_results(system: System, protocol: Protocol, scores: np.ndarray, title: str, skipped: int) -> Metrics:
    experiment, settings, trials = system.experiment, system.settings, system.scored(protocol, scores)
    subsets = {}
    tests = protocol.trials.select(id=pl.col("test").cast(pl.String)).join(
        system.utterances, on="id", how="left", maintain_order="left"
    )
    for (condition,), _ in tests.drop_nulls("condition").sort("condition").group_by("condition", maintain_order=True):
        part = trials.select((tests["condition"] == condition).fill_null(False).to_numpy())
        if 0 < part.labels.sum() < len(part) < len(trials):
            subsets["condition=all" if condition == "all" else str(condition)] = part
    results = {
        name: part.measure(settings.evaluation.p_target, seed=settings.seed)
        for name, part in {"all": trials, **subsets}.items()
    }
    report = Report(title)
    report.add_metrics(results)
    report.add_score_plots(trials, subsets.items())
    experiment.write_report(report, settings)
    conditions = {name: results[name].as_dict() for name in subsets}
    facts = {"conditions": conditions, "notes": experiment.notes, "skipped_utterances": skipped}
    facts |= {"seconds": experiment.seconds, "settings": settings.flat()}
    text = json.dumps({"format": 1, **results["all"].as_dict(), **facts}, indent=2)
    experiment.output("results.json").write_text(text + "\n")
    print(format_metrics(results))
    return results["all"]
