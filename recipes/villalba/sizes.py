"""Tables of how many speakers, segments and trials stand behind the results."""

import numpy as np
import polars as pl

from ivkit.pipeline.reports import Numbers

from .classifiers import LISTS
from .conditions import DETS
from .findings import Findings
from .study import Study
from .trials import Selection

_SETS = {"UBM, extractor": "ubm", "PLDA": "plda", "Enrolment": "enroll", "Calibration": "calibration", "Test": "test"}


def data_sizes(study: Study, found: Findings) -> None:
    """Section 2: the sets, the enrolment lists and the common conditions."""
    rows = []
    for name, role in _SETS.items():
        speakers = study.utterances(role).group_by("speaker").agg(pl.len(), sessions=pl.col("session").n_unique())
        rows.append([name, speakers.height, speakers.filter(pl.col("sessions") > 1).height, speakers["len"].sum()])
    found.table("data", "Data, with noisy copies", ["Set", "Speakers", "With several sessions", "Segments"], rows)

    rows = []
    for name in LISTS:
        sizes = pl.concat(
            scoring.classifiers.lists[name].join(scoring.models.filter("old"), "speaker", "semi")
            for scoring in study.scorings
        )["speaker"].unique_counts()
        rows.append([name, len(sizes), *map(int, np.quantile(sizes.to_numpy(), [0, 0.5, 1], method="lower"))])
    found.table(
        "enrollment", "Enrolment segments of an old target", ["List", "Speakers", "Least", "Median", "Most"], rows
    )

    def counts(det: str, old: bool) -> list[Numbers]:
        trials = study.trials(Selection(det, old))
        known = np.asarray(trials.known)
        kinds = (trials.labels, known & ~trials.labels, ~known)
        return [Numbers([int(kind.sum()), len(np.unique(trials.test_speakers[kind]))], "{:,} ({:,})") for kind in kinds]

    columns = ["Condition", "Tests", "Target", "Known non-target", "Unknown non-target", "New target"]
    rows = [[det, tests, *counts(det, old=True), counts(det, old=False)[0]] for det, tests in DETS.items()]
    found.table("trials", "Trials (and the speakers of their tests)", columns, rows)
