"""The back ends and enrolment lists of Villalba et al. (2013, sections 2 and 3.1)."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from ivkit.evaluation import deal
from ivkit.pipeline import System
from ivkit.pipeline.corpora import among, with_role
from ivkit.plda import Backend, Rule

from .conditions import CHANNEL_TYPES, NOISE_LEVELS

LISTS: tuple[str, ...] = ("AllLDCID", "1LDCID", "PHN")
ONE_CALL = "one call"
"""The list on which the old targets stand in for the new ones, who have no more."""

CLASSIFIERS: tuple[str, ...] = ("SPLDA", "MCSPLDA simple", "MCSPLDA prog.")
CLEAN_SPLDA = "SPLDA clean"
SCORINGS: dict[str, Rule] = {
    "std.": "multi-session",
    "iv-scal": "stats-scaling",
    "iv-avg": "ivector-average",
    "s-avg": "score-average",
}
GRID: list[tuple[str, str, str]] = [
    row for row in product(LISTS, CLASSIFIERS, SCORINGS) if row[1:] != ("SPLDA", "iv-scal")
]
"""The rows of Table 1 that have one system."""

FOLDS = 4


@dataclass(frozen=True)
class Variant:
    """A row of the paper's Table 1; by default the one that its later tables use. `oracle` knows the tests' noise."""

    enrollment: str = "1LDCID"
    classifier: str = "SPLDA"
    scoring: str = "iv-avg"
    oracle: bool = False


class Classifiers:
    """One system's back ends by name, in `whole`, and its enrolment `lists`.

    `models` has a row for each enrolled speaker, who is `old` if PLDA trained on them, and `single` with one recording.
    If any is single, `folds` pairs each group of old targets with back ends that were trained without them.
    """

    def __init__(self, system: System) -> None:
        table = system.utterances.with_columns(code=system.speaker_codes(system.utterances))
        training = with_role(table, "plda")
        self.lists = enrollment_lists(with_role(table, "enroll"))
        models = self.lists["1LDCID"].group_by("speaker", "sex", "code", maintain_order=True).len()
        self.models = models.with_columns(old=among("speaker", training["speaker"]), single=pl.col("len") == 1)
        self.whole = _train(system, training)
        old = self.models.filter("old")["speaker"]
        groups = [old.gather(places) for places in deal(len(old), FOLDS)] if self.models["single"].any() else []
        self.folds = [(group, _train(system, training.filter(~among("speaker", group)))) for group in groups]


def enrollment_lists(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Each list's rows, by speaker. A speaker without any call keeps the interviews in the telephone lists."""
    call = pl.col("channel_type") == "telephone"
    rows = rows.sort("speaker", ~call, "id")
    recordings = rows.filter(call | pl.coalesce("recording", "id").is_first_distinct().over("speaker"))
    calls = recordings.filter(call | ~call.any().over("speaker"))
    lists = dict(zip(LISTS, (rows, recordings, calls), strict=True))
    return lists | {ONE_CALL: calls.filter(pl.col("speaker").is_first_distinct())}


def _train(system: System, training: pl.DataFrame) -> dict[str, Backend]:
    """The paper's three back ends, and plain PLDA without the noisy copies."""
    channels = np.eye(len(CHANNEL_TYPES) * NOISE_LEVELS)[training["channel"].to_numpy()]
    choices: list[dict[str, Any]] = [{}, {"channels": channels}, {"channels": channels, "progressive": True}]
    backends = {name: system.backend(training, **choice) for name, choice in zip(CLASSIFIERS, choices, strict=True)}
    return backends | {CLEAN_SPLDA: system.backend(training.filter(snr_db=0))}
