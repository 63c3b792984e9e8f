"""How both papers train their UBM and extractor, which is slower than ivkit's default."""

from contextlib import suppress
from statistics import fmean

import polars as pl

from ivkit.errors import InputError
from ivkit.pipeline import Experiment
from ivkit.pipeline.corpora import durations, with_role

__all__ = ["train_as_published"]

FRAME_SHARE = 0.1
"""About half of a recording is speech, and the UBM takes every fifth frame of that, as Kaldi's recipes do."""

MAX_FRAMES = 16_000_000
"""The UBM's training frames stay in memory, and this many take under 4 GB."""

SAMPLED_ROWS = 100


def train_as_published(experiment: Experiment, utterances: pl.DataFrame, *, papers_data: bool, pooled: bool) -> None:
    """On the papers' data, or any large corpus, train with exact iterations only and with more frames for the UBM.

    A corpus is large if a share of its frames is more than the UBM takes anyway. `pooled` says that one UBM serves
    both sexes. Settings that the user chose stay, and a note says what is used.
    """
    if experiment.network and not experiment.settings.network.beside:
        return
    settings, rows = experiment.settings, with_role(utterances, "ubm")
    systems = 1 if pooled else max(1, rows["sex"].n_unique())
    frames = min(MAX_FRAMES, FRAME_SHARE * _seconds(rows) * 1000 / settings.features.shift_ms / systems)
    # Full covariances take four times the setting. Rounding keeps a small change to the corpus from changing it.
    wanted = int(round(frames / settings.ubm.components / (4 if settings.ubm.covariance == "full" else 1), -2))
    large = wanted > (settings.ubm.frames_per_component or wanted)
    if large:
        experiment.suggest({"ubm.frames_per_component": wanted})
    if large or papers_data:
        experiment.suggest({"ivector.exact_iterations": settings.ivector.iterations})

    ubm, ivector = experiment.settings.ubm, experiment.settings.ivector
    exact = min(ivector.exact_iterations, ivector.iterations)
    note = f"The extractor has {ivector.iterations} iterations, {exact} of them exact"
    if exact < ivector.iterations:
        note += f" (--set ivector.exact_iterations={ivector.iterations} gives the paper's training)"
    experiment.note(f"{note}, and ubm.frames_per_component is {ubm.frames_per_component or 'none'}.")


def _seconds(rows: pl.DataFrame) -> float:
    """The length of all rows, judged from a sample."""
    sample = []
    for row in rows.gather_every(1 + rows.height // SAMPLED_ROWS).iter_slices(1):
        with suppress(InputError, OSError):  # The features stage names every unusable file at once.
            sample.extend(durations(row))
    return rows.height * fmean(sample or [0])
