"""Which trainers a system's settings call for, and whose speech they may hear."""

from collections.abc import Sequence

import polars as pl

from ...errors import InputError
from ...features import FrontEnd
from ..corpora import among, with_role
from ..model.network_embedder import NetworkEmbedder
from ..model.recording import Analyzer
from ..settings import Settings
from .experiment import Experiment
from .folds import ranked_speakers
from .ivectors import IVectorTrainer
from .trainers import Pretrained, Trainer

MAX_RETRAINED_WORK = 2e12
"""Roughly the operations of training the extractors once, up to which calibration trains them for each fold too."""

MAX_SET_ASIDE = 150


def choose_trainers(
    experiment: Experiment, settings: Settings, front_ends: Sequence[Analyzer], fit_sizes: bool
) -> list[Trainer]:
    """I-vectors for each front end, the experiment's network, or both. GMM-UBM scoring has only one front end."""
    trainers: list[Trainer] = []
    for each in front_ends if settings.plda.uses_vectors else front_ends[:1]:
        own = settings.model_copy(update={"features": each}) if isinstance(each, FrontEnd) else settings
        trainers.append(IVectorTrainer(own, each, fit_sizes))
    if (network := experiment.network) is None:
        return trainers
    if not settings.plda.uses_vectors:
        raise InputError("plda.scorer is gmm-ubm, which cannot use a network's vectors. Set it to plda.")
    pretrained = Pretrained(NetworkEmbedder(network, settings.features.sample_rate))
    return [*trainers, pretrained] if settings.network.beside else [pretrained]


def keep_some_from_extractor(
    experiment: Experiment, trainers: Sequence[Trainer], table: pl.DataFrame, seed: int
) -> pl.DataFrame:
    """The table, with some speakers set aside if training again for each fold would be too slow or too different."""
    heard = table.filter(among("speaker", with_role(table, "calibration")["speaker"]))
    work, repeated = (sum(trainer.work(rows) for trainer in trainers) for rows in (table, heard))
    oversized = heard["speaker"].n_unique() >= 24 and any(each.is_oversized(table) for each in trainers)
    if not repeated or not (work > MAX_RETRAINED_WORK or oversized):
        return table
    table = set_aside(table, seed)
    count = with_role(table, "calibration")["speaker"].n_unique()
    experiment.note(f"The extractor is large, so {count} training speakers are kept from it to calibrate on.")
    return table


def set_aside(table: pl.DataFrame, seed: int) -> pl.DataFrame:
    """The table with a third of the calibration speakers, up to 150, kept from the extractor. Only they calibrate."""
    speakers = ranked_speakers(with_role(table, "calibration"), seed)
    turn = pl.int_range(pl.len()).over("sex", "repeats")
    speakers = speakers.sort("lot").sort(~pl.col("repeats"), turn, "lot")["speaker"]
    held = speakers[: min(MAX_SET_ASIDE, len(speakers) // 3)]
    copies = among("source", table.filter(among("speaker", held))["id"]).fill_null(False)
    roles = pl.col("roles").list
    return table.with_columns(
        roles=pl.when(among("speaker", held) | copies)
        .then(roles.filter(pl.element() != "extractor"))
        .otherwise(roles.filter(pl.element() != "calibration"))
    )
