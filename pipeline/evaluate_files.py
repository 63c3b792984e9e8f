"""Evaluating a score file against a trial list: what `ivkit eval` does."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from ..evaluation import OPERATING_POINTS, Metrics, ScoredTrials, Thresholds, find_thresholds, measure
from ..evaluation.checks import check_p_known
from ..evaluation.points import Points, as_points
from .formats.keys import read_scored_key
from .formats.lists import read_groups
from .formats.outputs import refuse_overwrite
from .formats.trial_columns import condition_masks
from .formats.trial_speakers import find_speakers
from .formats.utterance_columns import add_utterance_columns, utterance_paths
from .reports import Report, format_metrics
from .reports.metrics import score_notes


@dataclass(frozen=True)
class Evaluation:
    """`results` and `thresholds` have the row "all", and then one for each condition.

    `skipped` counts the trials without a score.
    """

    results: dict[str, Metrics]
    skipped: int
    notes: list[str]
    thresholds: dict[str, Thresholds]

    def as_dict(self) -> dict[str, Any]:
        """The figures for all trials, with those of the conditions under "conditions"."""
        conditions = {
            name: metrics.as_dict() | _for_json(self.thresholds[name]) for name, metrics in self.results.items()
        }
        return conditions.pop("all") | {"conditions": conditions, "skipped": self.skipped, "notes": self.notes}

    def threshold_lines(self) -> list[str]:
        """Which EER the table gives, the other one, and the thresholds of all trials."""
        found = self.thresholds["all"]
        best, bayes = (
            " and ".join(f"{value:.6g}" for value in values)
            for values in (found.min_dcf, [point.threshold for point in self.results["all"].points])
        )
        return [
            f"EER is of the ROC's convex hull. The raw curve, as in challenges, gives {100 * found.raw_eer:.3f} %.",
            f"Thresholds: EER {found.eer:.6g}, min DCF {best}, act DCF {bayes}.",
        ]

    def __str__(self) -> str:
        return "\n".join([format_metrics(self.results), *self.threshold_lines(), *self.notes])


def evaluate_files(
    scores: Path | str,
    trials: Path | str | None = None,
    *,
    point: Points = 0.01,
    p_known: float = 0.5,
    utt2spk: Path | str | None = None,
    utterances: Sequence[Path | str] = (),
    enroll: Path | str | None = None,
    by: Sequence[str] = (),
    distances: bool = False,
    skip_missing: bool = False,
    report: Path | str | None = None,
) -> Evaluation:
    """Measure the scores on all trials and on each condition, and write the HTML `report` if one is named.

    Without `trials`, the score file holds the labels too. Two files of bare numbers are the targets' and the
    non-targets' scores. Conditions come from the columns of the trial list and of the per-utterance files
    `utterances`, or only from those named in `by`; `enroll` lists each model's utterances. `distances` are negated.
    At the operating point "sre12", known and unknown non-targets are weighted by `p_known`.
    """
    points = as_points(point)
    check_p_known(p_known)
    if report is not None:
        refuse_overwrite(report, [scores, trials, utt2spk, enroll, *utterance_paths(utterances)], "evaluation report")
    enrolled = read_groups(enroll) if enroll else None
    key = read_scored_key([scores], trials, skip_missing=skip_missing, groups=enrolled)
    table = add_utterance_columns(key.trials, utterances, enrolled)
    model_speakers, test_speakers, speaker_note = find_speakers(table, utt2spk)
    primary = points == OPERATING_POINTS["sre12"]
    known = table["known"].to_numpy() if primary and "known" in table else None
    values = -key.scores[:, 0] if distances else key.scores[:, 0]
    everything = ScoredTrials(values, table["target"].to_numpy(), model_speakers, test_speakers, known)
    notes = list(key.notes)
    if distances:
        notes.append("The distances were negated, and the thresholds are those of the negated values.")
    masks = dict(condition_masks(table, by, notes))

    def conditions() -> Iterator[tuple[str, ScoredTrials]]:
        return ((name, everything.select(mask.to_numpy())) for name, mask in masks.items())

    results, thresholds = {}, {}
    for name, row in chain([("all", everything)], conditions()):
        split, speakers = row.known_among_unknown(), (row.model_speakers, row.test_speakers)
        if primary and split is None:
            notes.append(f"{name}: the key does not give both known and unknown non-targets, so the cost pools them.")
        results[name] = measure(
            row.scores, row.labels, p_target=points, speakers=speakers, known=split, p_known=p_known
        )
        thresholds[name] = find_thresholds(row.scores, row.labels, points, split, p_known)
    if known is not None:
        notes.append(f"DCF is SRE12's primary cost, with P_known {p_known:g}.")
    too_few = "model" in table and not results["all"].intervals
    notes += ["There are too few speakers for intervals." if too_few else speaker_note]
    evaluation = Evaluation(results, key.skipped, notes + score_notes(everything, results["all"]), thresholds)

    if report is not None:
        page = Report(f"Evaluation of {Path(scores).name}", evaluation.threshold_lines() + evaluation.notes)
        page.add_metrics(results)
        page.add_score_plots(everything, conditions())
        inputs = {"Scores": scores, "Trials": trials, "Speakers": utt2spk, "Enrolment": enroll}
        inputs["Utterances"] = ", ".join(map(str, utterances))
        page.add_facts("Inputs", {name: path for name, path in inputs.items() if path})
        page.write(report)
    return evaluation


def _for_json(found: Thresholds) -> dict[str, Any]:
    at_eer, *best = (value if math.isfinite(value) else None for value in (found.eer, *found.min_dcf))
    return {"raw_eer_percent": 100 * found.raw_eer, "eer_threshold": at_eer, "min_dcf_thresholds": best}
