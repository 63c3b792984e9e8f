"""Which speakers are held out together, and which of their recordings make fair trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from ...evaluation import deal
from ..corpora import among, has_role, with_role
from ..corpora.table import item_seeds
from ..model.scorers import Pairs

ENROLL_COUNTS = (1, 2, 5)
MAX_MODELS_PER_SPEAKER = 6
MAX_SPEAKERS = 300
MAX_UTTERANCES_PER_SESSION = 12
MAX_UTTERANCES_PER_SPEAKER = 36


def has_cross_session_targets(table: pl.DataFrame) -> bool:
    """Whether two speakers or more each have two sessions."""
    return table.filter(pl.col("session").n_unique().over("speaker") > 1)["speaker"].n_unique() >= 2


def ranked_speakers(table: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Each speaker's `sex`, whether they have several sessions (`repeats`), and a seeded `lot`."""
    speakers = table.group_by("speaker").agg(pl.col("sex").min(), repeats=pl.col("session").n_unique() > 1)
    return speakers.with_columns(lot=item_seeds(speakers["speaker"], seed, "fold"))


def bounded_rows(table: pl.DataFrame, seed: int) -> pl.DataFrame:
    """A bounded choice, spread over sessions, that prefers speakers who have several."""
    speakers, turn = ranked_speakers(table, seed).sort(~pl.col("repeats"), "lot")["speaker"], pl.int_range(pl.len())
    rows = table.filter(among("speaker", speakers[:MAX_SPEAKERS])).sort(turn.over("session"), "id")
    few = turn.over("speaker") < MAX_UTTERANCES_PER_SPEAKER
    return rows.filter(few, turn.over("session") < MAX_UTTERANCES_PER_SESSION).sort("id")


def folds(table: pl.DataFrame, count: int, seed: int) -> list[pl.Series]:
    """The speakers in up to `count` groups of two or more, each with every kind; none for under four speakers."""
    speakers = ranked_speakers(table, seed).sort("sex", "repeats", "lot")["speaker"]
    count = min(count, len(speakers) // 2)
    return [speakers.gather(places) for places in deal(len(speakers), count)] if count > 1 else []


def models_of(table: pl.DataFrame) -> list[list[int]]:
    """Row numbers of models of each count, from the rows that may enrol and are not simulated.

    They start in each session in turn, and leave it only if it is short.
    """
    models, table = [], with_role(table.with_row_index("row"), "enroll").filter(simulation=0)
    for _, rows in table.sort("session", "id").group_by("speaker", maintain_order=True):
        numbers = rows["row"].to_list()
        turns = rows.with_row_index().with_columns(turn=pl.int_range(pl.len()).over("session"))
        for count in (count for count in ENROLL_COUNTS if count < len(numbers) or count == 1):
            starts = turns.filter(pl.col("turn") % count == 0).sort("turn", "index")["index"]
            models += [numbers[min(start, len(numbers) - count) :][:count] for start in starts[:MAX_MODELS_PER_SPEAKER]]
    return models


@dataclass(frozen=True)
class Pairing:
    """Which of the (models, rows) pairs are `targets`, and which are `fair` trials at all."""

    targets: np.ndarray
    fair: np.ndarray

    @classmethod
    def of(cls, table: pl.DataFrame, models: Sequence[Sequence[int]], *, cross_session: bool) -> Pairing:
        """A fair trial has a test of the model's sex, from another session or at least another recording.

        If that leaves no non-target, the sexes are paired too.
        """
        origin = table.select(pl.col("session") if cross_session else pl.coalesce("source", "id")).to_series()
        speaker, origin = table["speaker"].rank("dense").to_numpy(), origin.rank("dense").to_numpy()
        sex = table.select(pl.col("sex").replace_strict({"m": 1, "f": -1}, default=0)).to_series().to_numpy()
        first = [model[0] for model in models]
        targets, alike = speaker[first, None] == speaker, sex[first, None] * sex >= 0
        apart = np.array([(origin[list(model), None] != origin).all(axis=0) for model in models])
        apart &= table.select(has_role("test")).to_series().to_numpy()
        return cls(targets, apart & alike if (alike & ~targets).any() else apart)

    def sample(self, kinds: Sequence[np.ndarray | bool], limit: int, seed: int) -> Pairs:
        """The fair trials in some masks, with at most `limit` of each class from each."""
        rng, kept = np.random.default_rng(seed), []
        for wanted, label in product(kinds, (self.targets, ~self.targets)):
            found = np.flatnonzero(self.fair & wanted & label)
            kept.append(found if len(found) <= limit else rng.choice(found, limit, replace=False))
        model_index, test_index = np.divmod(np.sort(np.concatenate(kept)), self.fair.shape[1])
        return model_index, test_index
