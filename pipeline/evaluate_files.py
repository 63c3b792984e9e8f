"""Evaluating a score file against a trial list: what `ivkit eval` does."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..evaluation import OPERATING_POINTS, Metrics, ScoredTrials, measure
from ..evaluation.checks import check_p_known
from ..evaluation.points import Points, as_points
from .formats.keys import read_scored_key
from .formats.outputs import refuse_overwrite
from .formats.trial_speakers import find_speakers
from .formats.trials import MAX_CONDITION_VALUES, condition_columns
from .reports import Report


@dataclass(frozen=True)
class Evaluation:
    """`results` has the row "all", and then one for each condition. `skipped` counts the trials without a score."""

    results: dict[str, Metrics]
    skipped: int
    notes: list[str]

    def as_dict(self) -> dict[str, Any]:
        """The figures for all trials, with those of the conditions under "conditions"."""
        conditions = {name: metrics.as_dict() for name, metrics in self.results.items()}
        return conditions.pop("all") | {"conditions": conditions, "skipped": self.skipped, "notes": self.notes}


def evaluate_files(
    scores: Path | str,
    trials: Path | str,
    *,
    point: Points = 0.01,
    p_known: float = 0.5,
    utt2spk: Path | str | None = None,
    skip_missing: bool = False,
    report: Path | str | None = None,
) -> Evaluation:
    """Measure the scores on all trials and on each condition, and write the HTML `report` if one is named.

    At the operating point "sre12", known and unknown non-targets are weighted by `p_known`.
    """
    points = as_points(point)
    check_p_known(p_known)
    if report is not None:
        refuse_overwrite(report, [scores, trials, utt2spk], "report")
    key = read_scored_key([scores], trials, skip_missing=skip_missing)
    model_speakers, test_speakers, speaker_note = find_speakers(key.trials, utt2spk)
    primary = points == OPERATING_POINTS["sre12"]
    known = key.trials["known"].to_numpy() if primary and "known" in key.trials else None
    everything = ScoredTrials(key.scores[:, 0], key.trials["target"].to_numpy(), model_speakers, test_speakers, known)
    notes = list(key.notes)
    masks = dict(_conditions(key.trials, notes))

    def conditions() -> Iterator[tuple[str, ScoredTrials]]:
        return ((name, everything.select(mask.to_numpy())) for name, mask in masks.items())

    def measure_row(name: str, row: ScoredTrials) -> Metrics:
        split = row.known is not None and len(np.unique(row.known[~row.labels])) == 2
        if primary and not split:
            notes.append(f"{name}: the key does not give both known and unknown non-targets, so the cost pools them.")
        return measure(
            row.scores,
            row.labels,
            p_target=points,
            speakers=(row.model_speakers, row.test_speakers),
            known=row.known if split else None,
            p_known=p_known,
        )

    results = {"all": measure_row("all", everything)} | {name: measure_row(name, row) for name, row in conditions()}
    if known is not None:
        notes.append(f"DCF is SRE12's primary cost, with P_known {p_known:g}.")
    notes.append(speaker_note if results["all"].intervals else "There are too few speakers for intervals.")
    if results["all"].cllr > max(1, 2 * results["all"].min_cllr) or np.abs(everything.scores).max() <= 1:
        notes.append("The scores do not look like calibrated LLRs, which act DCF and Cllr assume. See ivkit calibrate.")

    if report is not None:
        page = Report(f"Evaluation of {Path(scores).name}", notes)
        page.add_metrics(results)
        page.add_score_plots(everything, conditions())
        page.add_facts("Inputs", {"Scores": scores, "Trials": trials} | ({"Speakers": utt2spk} if utt2spk else {}))
        page.write(report)
    return Evaluation(results, key.skipped, notes)


def _conditions(trials: pl.DataFrame, notes: list[str]) -> Iterator[tuple[str, pl.Series]]:
    """The name and mask of each condition that can be measured. The others are added to `notes`."""
    for name in condition_columns(trials):
        column = trials[name]
        if column.dtype == pl.Boolean:
            masks = {name: column} if column.any() else {}
        elif len(values := sorted(column.unique().drop_nulls())) > MAX_CONDITION_VALUES:
            notes.append(f"The column {name!r} has over {MAX_CONDITION_VALUES} values, so it gives no conditions.")
            continue
        else:
            masks = {f"{name}={value}": column.eq_missing(value) for value in values}
        for label, mask in masks.items():
            if trials["target"].filter(mask).n_unique() == 2:
                yield label, mask
            else:
                notes.append(f"{label} has no row, because it does not have both targets and non-targets.")
