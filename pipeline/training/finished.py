"""A finished run, opened from Python."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ...errors import InputError
from ...ubm import UBM, Statistics
from ..corpora import among, read_corpus
from ..engine.folder import Folder
from ..formats.scores import read_scores
from ..model.ivectors import IVectors
from ..model.verifier import Verifier
from ..settings import Settings
from .experiment import Experiment
from .system import System
from .trainers import Pretrained


class FinishedRun:
    """What a run of `demo`, `baseline`, `tuned` or the like left in `exp_dir`, by utterance.

    `utterances` is its table, `model` its `Verifier`, `results` its `results.json`, and `scores` a table of `model`,
    `test` and `score`. Features and vectors come from the cache, or from the audio where the cache has lost them.
    `own` is as for `Verifier.load`.
    """

    def __init__(self, exp_dir: str | Path, *own: Any) -> None:
        self._folder = folder = Folder.existing(exp_dir)
        if not (folder.path / "model.npz").exists():
            raise InputError(f"{exp_dir} holds no model.npz. Let the run finish, or give one that writes a model.")
        self.model = Verifier.load(folder.path / "model.npz", *own)
        self.results: dict[str, Any] = json.loads((folder.path / "results.json").read_text())
        usual = Settings().flat()
        self._settings = Settings().change({k: v for k, v in self.results["settings"].items() if k in usual})
        commands = self._settings.data.allow_commands
        self.utterances = read_corpus(folder.path / "utterances.csv", allow_commands=commands).utterances

    @property
    def scores(self) -> pl.DataFrame:
        return read_scores(self._folder.path / "scores.txt").select(pl.col("model", "test").cast(pl.String), "score")

    @property
    def ubm(self) -> UBM:
        """That of the first front end, as are `features` and `statistics`."""
        return next(each.ubm for each in self.model.embedders if isinstance(each, IVectors))

    def features(self, ids: Sequence[str]) -> list[np.ndarray]:
        """Each utterance's (speech frames, dim) features."""
        return self._ask(System.frames, ids)

    def statistics(self, ids: Sequence[str]) -> Statistics:
        """Each utterance's Baum-Welch statistics."""
        return self._ask(System.statistics, ids)

    def vectors(self, ids: Sequence[str]) -> np.ndarray:
        """(utterances, dim)."""
        return self._ask(System.vectors, ids)

    def _ask(self, question: Any, ids: Sequence[str]) -> Any:
        if isinstance(ids, str) or not (rows := self.utterances.filter(among("id", ids))).height:
            raise InputError("Give a list of identifiers from the `id` column of the run's `utterances`.")
        trainers = [Pretrained(embedder) for embedder in self.model.embedders]
        for trainer in trainers:
            if isinstance(trainer.embedder, IVectors):
                trainer.front_ends = [trainer.embedder.front_end or self._settings.features]
        with self._folder.locked():
            return question(System(Experiment(self._settings, self._folder), rows, trainers=trainers), ids)
