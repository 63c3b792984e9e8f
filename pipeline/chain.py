"""One front end, UBM and extractor on a table of utterances: the cached way from audio to i-vectors."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from ..errors import InputError
from ..ivector import IVectorExtractor
from ..ubm import UBM
from . import stages
from .cache.digests import digest
from .cache.items import Item
from .corpora import with_role
from .corpora.locations import is_frames
from .corpora.table import among
from .embedder import Embedder
from .experiment import Experiment, Stopped
from .progress import describe_faults
from .scoring import Groups, pooled_statistics
from .settings import Settings
from .sizes import Needs, supported_sizes

Names = Sequence[str] | pl.Series | pl.DataFrame
"""Utterances, by identifier or as rows of the table."""

STEPS = {
    "features": "_features",
    "ubm": "_ubm",
    "stats": "_statistics",
    "extractor": "_extractor",
    "ivectors": "_ivectors",
}


class Chain:
    """Each stage runs when its result is first asked for. `System` describes the arguments and the results."""

    def __init__(
        self,
        experiment: Experiment,
        table: pl.DataFrame,
        settings: Settings,
        *,
        quality: bool = False,
        fit_sizes: bool = False,
    ) -> None:
        self.experiment, self._table = experiment, table
        self._settings, self._quality, self._fit_sizes = settings, quality, fit_sizes

    def run(self, stage: str) -> None:
        """Run one of `STEPS`, if the settings need it."""
        if self.uses_ivectors or stage in ("features", "ubm"):
            getattr(self, STEPS[stage])

    def embedder(self) -> Embedder:
        """The trained models, apart from the experiment."""
        from_audio = not all(map(is_frames, with_role(self._table, "ubm")["path"]))
        front_end = self.settings.features if from_audio else None
        return Embedder(front_end, self.ubm, self.extractor if self.uses_ivectors else None)

    @cached_property
    def _features(self) -> tuple[dict[str, Item], dict[str, str]]:
        experiment, sizes = self.experiment, self._settings
        if experiment.dry_run:
            experiment.needs[self] = Needs.of(sizes, self._table)
        if self._fit_sizes:  # The sizes are not known yet, so check the least that they can be.
            sizes = sizes.change(supported_sizes(sizes, 0, sizes.features.dim, 0, experiment.given))
        Needs.of(sizes, self._table).require(experiment.folder.cache)
        items, faults = stages.features(experiment, self._settings, self._table, quality=self._quality)
        self._judge(faults)
        if len(dims := Counter(item.shape[1] for item in items.values())) > 1:
            usual = dims.most_common(1)[0][0]
            odd = next(name for name, item in items.items() if item.shape[1] != usual)
            raise InputError(
                f"'{odd}' has features of {items[odd].shape[1]} dimensions, and most have {usual}. Make them alike."
            )
        return items, faults

    def _judge(self, faults: dict[str, str]) -> None:
        """Refuse unusable utterances, unless they may be skipped or are copies that the recipe made of sound ones."""
        for name, fault in faults.items():
            self.experiment.progress.record(f"unusable: {name}: {fault}")
        faulty = self._table.filter(among("id", faults))
        ours = faulty.filter(among("source", self._table["id"]), ~among("source", faults))["id"]
        theirs = faulty.filter(~among("id", ours), ~among("source", faults).fill_null(False))["id"]
        if len(theirs) and self._settings.data.missing == "error":
            raise InputError(describe_faults([f"{name}: {faults[name]}" for name in theirs], self._table.height))
        if faults:
            self.experiment.note(
                f"Skipped {len(faults)} of {self._table.height} utterances as unusable; the log names them."
            )

    @property
    def skipped(self) -> list[str]:
        return list(self._features[1])

    @cached_property
    def _usable(self) -> pl.DataFrame:
        return self._table.filter(~among("id", self.skipped))

    def _items(self, names: Names) -> list[Item]:
        items, names = self._features[0], identifiers(names)
        if self.experiment.dry_run and not all(name in items for name in names):
            raise Stopped
        return [items[name] for name in names]

    def _training(self, role: str) -> list[Item]:
        rows = with_role(self._usable, role)
        if rows.height < 2:
            raise InputError(
                f"{rows.height} usable utterances have the role {role}, and it needs at least 2. Add speech."
            )
        return self._items(rows)

    @cached_property
    def settings(self) -> Settings:
        if not self._fit_sizes:
            return self._settings
        training, utterances = self._training("ubm"), len(self._training("extractor"))
        frames = sum(item.shape[0] for item in training)
        sizes = supported_sizes(self._settings, frames, training[0].shape[1], utterances, self.experiment.given)
        if sizes:
            chosen = " and ".join(f"{name}={size}" for name, size in sizes.items())
            self.experiment.note(
                f"{utterances:,} training utterances with {frames:,} frames of speech support {chosen}."
            )
        settings = self._settings.change(sizes)
        Needs.of(settings, self._table).require(self.experiment.folder.cache)
        return settings

    @cached_property
    def _ubm(self) -> stages.Trained[UBM]:
        return stages.train_ubm(self.experiment, self.settings, self._training("ubm"))

    @cached_property
    def _statistics(self) -> list[Item]:
        return stages.statistics(self.experiment, self._ubm, self._training("extractor"))

    @cached_property
    def _extractor(self) -> stages.Trained[IVectorExtractor]:
        return stages.train_extractor(self.experiment, self.settings, self._ubm, self._statistics)

    @cached_property
    def _ivectors(self) -> dict[str, Item]:
        extractor, names = self._extractor, self._usable["id"].to_list()
        stored = {item.digest: made for item, made in zip(self._training("extractor"), self._statistics, strict=True)}
        known = [name for name in names if name in self._features[0]]  # All of them, except in a dry run.
        items = stages.ivectors(self.experiment, self._ubm, extractor, self._items(known), stored)
        if len(known) < len(names):
            self.experiment.announce("ivectors", f"{len(names) - len(known)} utterances are new or changed")
        return dict(zip(names, items, strict=True))

    @cached_property
    def _vectors(self) -> tuple[dict[str, int], np.ndarray]:
        items = self._ivectors
        return {name: row for row, name in enumerate(items)}, np.array([item.read() for item in items.values()])

    @property
    def uses_ivectors(self) -> bool:
        return self._settings.plda.scorer != "gmm-ubm"

    @property
    def ubm(self) -> UBM:
        return self._ubm.model

    @property
    def extractor(self) -> IVectorExtractor:
        return self._extractor.model

    @property
    def fingerprint(self) -> str:
        return digest([self.settings.flat("features"), self._ubm.digest, self.uses_ivectors and self._extractor.digest])

    def digests(self, names: Names) -> list[str]:
        return [item.digest for item in self._items(names)]

    def frames(self, names: Names) -> list[np.ndarray]:
        return [item.read() for item in self._items(names)]

    def frame_counts(self, names: Names) -> np.ndarray:
        return np.array([item.shape[0] for item in self._items(names)])

    def vectors(self, names: Names) -> np.ndarray:
        rows, vectors = self._vectors
        return vectors[[rows[name] for name in identifiers(names)]]

    def quality(self, names: Names) -> np.ndarray:
        totals = np.array([self._ivectors[name].facts["log_likelihood"] for name in identifiers(names)])
        return np.column_stack(
            [[item.facts["quality"] for item in self._items(names)], totals / self.frame_counts(names)]
        )

    def pooled_vectors(self, groups: Groups) -> np.ndarray:
        extractor = self.extractor

        def compute() -> dict[str, np.ndarray]:
            runs = stages.split(
                groups, (sum(stages.batch_cost(item, self.ubm) for item in self._items(group)) for group in groups)
            )
            vectors = np.concatenate([extractor.transform(pooled_statistics(self, run)) for run in runs])
            extractor.release()
            return {"vectors": vectors}

        inputs = {"system": self.fingerprint, "pooled sessions": digest([self.digests(group) for group in groups])}
        return self.experiment.cached("scores", inputs, compute)["vectors"]


def identifiers(names: Names) -> list[str]:
    return names["id"].to_list() if isinstance(names, pl.DataFrame) else list(names)
