"""One system's evaluation trials, as a byte for each pair of model and test, and the subsets that tables ask for."""

from typing import NamedTuple

import numpy as np
import polars as pl

from ivkit.evaluation import ScoredTrials
from ivkit.pipeline.corpora import among, durations

from .conditions import DETS
from .protocol import Data


class Selection(NamedTuple):
    """The trials of the `old` or the new targets in a common condition `det`, or in any.

    `known` picks one kind of non-target, and `columns` pairs columns of the tests with the values that they must have.
    """

    det: str | None = None
    old: bool = True
    known: bool | None = None
    columns: tuple[tuple[str, object], ...] = ()


class Trials:
    """`models` has the columns `speaker`, `sex`, `code` and `old`, and `tests` are rows of the table, with `code`."""

    def __init__(self, models: pl.DataFrame, tests: pl.DataFrame, data: Data) -> None:
        self._old = models["old"].to_numpy()
        self._known = tests.select(among("speaker", models["speaker"])).to_series().to_numpy()
        self._model_codes, self._test_codes = (side["code"].to_numpy().astype(np.int32) for side in (models, tests))
        nearest = np.abs(np.log(durations(tests)[:, None] / data.durations_s)).argmin(axis=1)
        self._tests = tests.select("channel_type", "noise", "snr_db", duration_s=np.take(data.durations_s, nearest))
        bits = {det: 1 << bit for bit, det in enumerate(DETS)}
        own = tests["det"].replace_strict(bits, default=0).to_numpy().astype(np.uint8)
        if data.key:
            listed, known = data.key.select(models["speaker"], tests["id"])
            self._known = self._known | known
            # NIST put the new targets' trials in no common condition, so they take that of their test.
            self._flags = np.where(self._old[:, None], listed & sum(bits.values()), own * (listed > 0))
        else:
            by_new_target = tests.select(among("speaker", models.filter(~pl.col("old"))["speaker"])).to_series()
            self._flags = own * (same_sex(models, tests) & ~np.outer(self._old, by_new_target.to_numpy()))

    def select(self, selection: Selection, llrs: np.ndarray | None = None) -> ScoredTrials:
        """The selected trials with their scores from the (models, tests) `llrs`, or without any."""
        wanted = np.ones(len(self._known), bool)
        for name, value in selection.columns:
            wanted &= self._tests[name].eq_missing(value).to_numpy()
        bits = 1 << list(DETS).index(selection.det) if selection.det else 255
        mask = (self._flags & (wanted * bits).astype(np.uint8)).astype(bool)
        mask[self._old != selection.old] = False
        if selection.known is not None:
            mask &= np.equal.outer(self._model_codes, self._test_codes) | (self._known == selection.known)
        sides = (self._model_codes[:, None], self._test_codes, self._known)
        models, tests, known = (np.broadcast_to(side, mask.shape)[mask] for side in sides)
        scores = np.zeros(len(models)) if llrs is None else llrs[mask].astype(np.float64)
        return ScoredTrials(scores, models == tests, models, tests, known)


def same_sex(models: pl.DataFrame, tests: pl.DataFrame) -> np.ndarray:
    """A (models, tests) mask. Speakers of unknown sex meet each other."""
    return np.equal.outer(
        *(side["sex"].replace_strict({"m": 1, "f": 2}, default=0).to_numpy() for side in (models, tests))
    )
