"""Trials among the training speakers, in folds, so that a back end can be trained without the speakers it scores."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ..corpora import TRAINING_ROLES, Protocol, Speed, assign_roles, concat, derive, make_trials, with_role
from ..corpora.locations import is_frames
from ..corpora.table import among, item_seeds
from ..model.calibration import CountCalibration
from ..model.scorers import Scorer
from .system import System

FOLDS = 5
ENROLL_COUNTS = (1, 2, 5)
MAX_SPEED_CHANGE = 0.1
RETRAINING_WORK = 2e11
"""Roughly the operations of training an extractor once, up to which it is trained for each fold too."""

MAX_SPEAKERS = 300
MAX_UTTERANCES_PER_SESSION = 12
MAX_UTTERANCES_PER_SPEAKER = 36
MAX_MODELS_PER_SPEAKER = 6
MAX_NONTARGETS = 30_000


def has_cross_session_targets(table: pl.DataFrame) -> bool:
    """Whether two speakers or more each have two sessions."""
    return table.filter(pl.col("session").n_unique().over("speaker") > 1)["speaker"].n_unique() >= 2


def calibrate(system: System) -> CountCalibration | None:
    """The stage `calibration`."""
    with system.experiment.stage("calibration", enclosing=True):
        parts = [(np.empty(0), np.empty(0, bool), np.empty(0, int))]
        for own, scorer, protocol in held_out_trials(system):
            counts = protocol.trials["model"].replace_strict({k: len(v) for k, v in protocol.enroll.items()})
            parts.append(
                (own.score(protocol, own.model(scorer)), protocol.trials["target"].to_numpy(), counts.to_numpy())
            )
        return CountCalibration.fit(*map(np.concatenate, zip(*parts, strict=True)))


def held_out_trials(system: System) -> Iterator[tuple[System, Scorer, Protocol]]:
    """For each fold: a system and a scorer to which the fold's voices are new, and the trials among them.

    An extractor fits its training speakers so closely that their scores are unlike a stranger's, whichever back end
    gives them. So a small extractor is trained again without each fold. For a large one that would multiply the run's
    time, and a change of speed makes new voices from the same sessions instead. The fewer utterances the extractor
    has for each dimension, the closer its fit, and the larger that change is made.
    """
    settings = system.settings
    table = with_role(system.utterances, *TRAINING_ROLES)
    system = system.on(table)
    # A copy at another speed passes for another speaker, but leaves with the one that it was made from.
    person = pl.col("source").replace_strict(dict(table["id", "speaker"].rows()), default=pl.col("speaker"))
    rows, heard = _calibration_rows(table, settings.seed), with_role(table, "extractor")
    retrain = system.uses_ivectors and not rows.filter(among("speaker", heard["speaker"])).is_empty()
    work = heard.height * settings.ubm.components * settings.ivector.dim * (settings.ivector.dim + 600)
    if retrain and work > RETRAINING_WORK and not (rows["reference"].count() or any(map(is_frames, rows["path"]))):
        copies = _other_voices(rows, min(MAX_SPEED_CHANGE, round(settings.ivector.dim / heard.height, 3)))
        system, retrain = system.on(concat(table, copies)), False
        rows = copies.filter(~among("id", system.skipped))
    for speakers, protocol in folds(rows, settings.seed):
        unseen, own = ~person.is_in(speakers.implode()), system
        training = with_role(table, "plda").filter(unseen)
        others = training["speaker"].n_unique()
        if not 2 <= others < training.height:  # Without this fold, nothing shows how speakers differ or vary.
            continue
        if retrain:
            roles = pl.when(unseen).then("roles").otherwise(pl.col("roles").list.filter(pl.element() != "extractor"))
            own = system.on(table.with_columns(roles=roles))
        lda_dim = settings.plda.lda_dim and min(settings.plda.lda_dim, others - 1)
        yield own, own.scorer(training, lda_dim=lda_dim), protocol


def _calibration_rows(table: pl.DataFrame, seed: int) -> pl.DataFrame:
    """A bounded choice, spread over sessions, that prefers speakers who have several."""
    rows, turn = with_role(table, "calibration"), pl.int_range(pl.len())
    speakers = _speakers(rows, seed).sort(~pl.col("repeats"), "lot")["speaker"][:MAX_SPEAKERS]
    rows = rows.filter(among("speaker", speakers)).sort(turn.over("session"), "id")
    few = turn.over("speaker") < MAX_UTTERANCES_PER_SPEAKER
    return rows.filter(few, turn.over("session") < MAX_UTTERANCES_PER_SESSION).sort("id")


def _other_voices(rows: pl.DataFrame, change: float) -> pl.DataFrame:
    """Men's voices go up and women's down, so that they stay natural."""
    faster = (pl.col("sex") == "m").fill_null(pl.col("speaker").rank("dense") % 2 == 0)
    parts = ((rows.filter(faster), 1 + change), (rows.filter(~faster), 1 - change))
    return concat(*(derive(part, "calibration", Speed(factor=factor), roles=["calibration"]) for part, factor in parts))


def _speakers(table: pl.DataFrame, seed: int) -> pl.DataFrame:
    speakers = table.group_by("speaker").agg(pl.col("sex").min(), repeats=pl.col("session").n_unique() > 1)
    return speakers.with_columns(lot=item_seeds(speakers["speaker"], seed, "fold"))


def folds(table: pl.DataFrame, seed: int) -> Iterator[tuple[pl.Series, Protocol]]:
    """Groups of speakers, each with trials among its own utterances. Nothing if there are under four speakers."""
    speakers = _speakers(table, seed).sort("sex", "repeats", "lot")["speaker"]  # So every fold is dealt each kind.
    count, cross_session = min(FOLDS, len(speakers) // 2), has_cross_session_targets(table)
    for fold in range(count if count > 1 else 0):
        held_out = speakers.gather_every(count, fold)
        rows = assign_roles(table.filter(among("speaker", held_out)), "test")
        enroll = _models(rows)
        for same_sex in (True, False):
            trials = make_trials(
                rows, enroll, same_sex=same_sex, cross_session=cross_session, max_nontargets=MAX_NONTARGETS, seed=seed
            )
            if not trials["target"].all():
                break
        if trials.height:
            yield held_out, Protocol(enroll, trials)


def _models(table: pl.DataFrame) -> dict[str, list[str]]:
    """Models of each count. One starts in each session in turn, and runs into the next only if that is too short."""
    enroll = {}
    for (speaker,), rows in table.sort("session", "id").group_by("speaker", maintain_order=True):
        names = rows["id"].to_list()
        turns = rows.with_row_index().with_columns(turn=pl.int_range(pl.len()).over("session"))
        for count in (count for count in ENROLL_COUNTS if count < len(names)):
            starts = turns.filter(pl.col("turn") % count == 0).sort("turn", "index")["index"]
            for start in starts[:MAX_MODELS_PER_SPEAKER]:
                enroll[f"{speaker}/{count}/{start}"] = names[min(start, len(names) - count) :][:count]
    return enroll
