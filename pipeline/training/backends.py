"""The stage `plda`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from ...plda import Backend
from ...plda.joined import fit_joined
from ...plda.normalization import sample_cohort
from ..corpora import among, with_role
from ..formats.digests import digest, digest_buffers
from .experiment import Experiment


def train_backend(
    experiment: Experiment,
    table: pl.DataFrame,
    training: pl.DataFrame,
    vectors_of: Callable[[pl.DataFrame], np.ndarray],
    options: Mapping[str, Any],
    widths: Sequence[int],
    channels: np.ndarray | None,
) -> Backend:
    """What `System.backend` gives for the rows `training` of `table`. `widths` is as for `fit_joined`."""
    vectors, speakers = vectors_of(training), training["speaker"].rank("dense").to_numpy()
    labels, cohort = {"sessions": training["session"].rank("dense").to_numpy()}, None
    if options["normalization"] != "none" and (members := _cohort(table, training)).height:
        cohort, labels["cohort_speakers"] = vectors_of(members), members["speaker"].rank("dense").to_numpy()
    data = (vectors, speakers, channels, cohort, *labels.values())
    inputs = {f"plda.{name}": value for name, value in options.items()}
    inputs["training vectors"] = digest([None if part is None else digest_buffers(part) for part in data])

    def compute() -> dict[str, np.ndarray]:
        return fit_joined(Backend(**options), widths, vectors, speakers, channels, cohort, **labels).state()

    return Backend.from_state(experiment.cached("plda", inputs, compute))


def _cohort(table: pl.DataFrame, training: pl.DataFrame) -> pl.DataFrame:
    """The rows with that role, less the speakers who were left out of this training."""
    left_out = with_role(table, "plda").filter(~among("speaker", training["speaker"]))
    members = with_role(table, "cohort").filter(~among("speaker", left_out["speaker"]))
    return members[sample_cohort(np.arange(members.height))]
