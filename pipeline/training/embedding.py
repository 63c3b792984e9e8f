"""The first half of a system: from a table of utterances to trained embedders, and a vector for every row."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from ...errors import InputError
from ...features import CONDITIONS, FrontEnd
from ...ubm import UBM, Statistics
from ..corpora import Source, among, with_role
from ..engine.progress import size_text
from ..engine.run import Stopped
from ..formats.digests import digest
from ..formats.quoting import describe_faults
from ..model.embedder import Embedded, Embedder, columns, join
from ..model.ivectors import IVectors
from ..model.network_embedder import NetworkEmbedder
from ..model.recording import Analyzer
from ..model.scorers import Scorer
from ..settings import Settings
from . import held_out, sizes
from .experiment import Experiment
from .ivectors import IVectorTrainer
from .recordings import Analysis, Features
from .trainers import Names, Pretrained, Trainer, Usable, identifiers

MAX_RETRAINED_WORK = 2e12
"""Roughly the operations of training the extractors once, up to which calibration trains them for each fold too."""


class Embedding:
    """`System` describes the arguments."""

    _widths: Sequence[int] = ()  # Of each embedder's part of the vectors.

    def __init__(
        self,
        experiment: Experiment,
        utterances: pl.DataFrame,
        settings: Settings | None = None,
        *,
        quality: bool = False,
        fit_sizes: bool = False,
        set_aside: bool = False,
        front_end: "Analyzer | None" = None,
        more_front_ends: Sequence[Analyzer] = (),
        trainers: Sequence[Trainer] = (),
        scorer: type[Scorer] | None = None,
    ) -> None:
        self.experiment, self._table = experiment, utterances.sort("id")
        self._settings = settings = settings or experiment.settings
        if settings.plda.scorer == "gmm-ubm":
            more_front_ends = ()
        self._trainers = trainers or [
            IVectorTrainer(
                settings.model_copy(update={"features": each}) if isinstance(each, FrontEnd) else settings,
                each,
                fit_sizes,
            )
            for each in (front_end or settings.features, *more_front_ends)
        ]
        if not trainers and (network := experiment.network):
            if settings.plda.scorer == "gmm-ubm":
                raise InputError("plda.scorer is gmm-ubm, which cannot use a network's vectors. Set it to plda.")
            pretrained = Pretrained(NetworkEmbedder(network, settings.features.sample_rate))
            self._trainers = [*self._trainers, pretrained] if settings.network.beside else [pretrained]
        front_ends = tuple(dict.fromkeys(each for trainer in self._trainers for each in trainer.front_ends))
        self._analysis = Analysis(front_ends, settings.features.sample_rate, settings.data.speech_only, quality)
        self.own_scorer, self._set_aside = scorer, set_aside
        self._inherited, self._unembedded = {}, set[str]()

    def on(self, utterances: pl.DataFrame, embed: Sequence[str] | None = None) -> Self:
        """A system with the same settings and sizes on other rows. It reads only those that this one does not have.

        Of the rows that this one has, it embeds only those in `embed`, if that is given.
        """
        options = {"quality": self._analysis.quality, "trainers": self.trainers, "scorer": self.own_scorer}
        other = type(self)(self.experiment, utterances, self.settings, **options)
        audio = [each.name for each in fields(Source) if each.name in utterances.columns]
        same = other._table.join(self.utterances, on=audio, how="semi", nulls_equal=True)["id"]
        other._inherited = {name: self.usable.recordings[name] for name in same if name in self.usable.recordings}
        other._unembedded = set() if embed is None else set(same).difference(embed)
        return other

    @property
    def sample_rate(self) -> int:
        """The rate in Hz at which the corpus is read."""
        return self._analysis.sample_rate

    @cached_property
    def _features(self) -> Features:
        return Features(self.experiment, self._table.filter(~among("id", self._inherited)), self._analysis)

    @cached_property
    def _stored(self) -> tuple[pl.DataFrame, float]:
        """The rows whose cepstra are kept, and their bytes. In a huge corpus, only the UBM reads them often enough."""
        size = sizes.cepstra_bytes(self._analysis.front_ends, self._table)
        if size <= sizes.MAX_STORED_FEATURES_BYTES:
            return self._table, size
        rows = with_role(self._table, "ubm")
        return rows, sizes.cepstra_bytes(self._analysis.front_ends, rows)

    def _needs(self) -> sizes.Needs:
        needs = [each.needs(self.experiment, self._table) for each in vars(self).get("trainers", self._trainers)]
        return sizes.Needs(max(each.memory for each in needs), self._stored[1] + sum(each.disk for each in needs))

    @cached_property
    def usable(self) -> Usable:
        """The rows that have usable audio, and their recordings. Others are refused, unless they may be skipped."""
        recordings, faults = self._features.run(set(self._stored[0]["id"])), self._features.faults
        for name, fault in faults.items():
            self.experiment.progress.record(f"unusable: {name}: {fault}")
        # A copy that the recipe made of a sound recording is not the user's to mend.
        faulty = self._table.filter(among("id", faults))
        theirs = faulty.filter(~among("source", self._table["id"]).fill_null(False))["id"]
        if len(theirs) and self._settings.data.missing == "error":
            raise InputError(describe_faults([f"{name}: {faults[name]}" for name in theirs], self._table.height))
        if len(theirs):
            self.experiment.note(
                f"Skipped {len(faults)} of {self._table.height} utterances as unusable; the log names them."
            )
        return Usable(self._table.filter(~among("id", faults)), {**self._inherited, **recordings})

    @property
    def utterances(self) -> pl.DataFrame:
        """The usable rows."""
        return self.usable.table

    @property
    def skipped(self) -> list[str]:
        """The unusable utterances."""
        return self._table.filter(~among("id", self.utterances["id"]))["id"].to_list()

    @cached_property
    def trainers(self) -> list[Trainer]:
        """The trainers, with the sizes that are really used."""
        trainers = [trainer.sized(self.experiment, self.usable) for trainer in self._trainers]
        sizes.require_room(max(trainer.needs(self.experiment, self._table) for trainer in trainers))
        return trainers

    @property
    def settings(self) -> Settings:
        """The settings, with the sizes that are really used."""
        return next((each.settings for each in self.trainers if isinstance(each, IVectorTrainer)), self._settings)

    def retrains(self, rows: pl.DataFrame) -> bool:
        """Whether an embedder has heard speakers of `rows`, so that their vectors are unlike a stranger's."""
        heard = with_role(self.training.table, "extractor")
        return any(trainer.work(heard.filter(among("speaker", rows["speaker"]))) for trainer in self.trainers)

    @cached_property
    def training(self) -> Usable:
        """The usable rows, with the roles that they really have in training."""
        table = self.utterances
        heard = table.filter(among("speaker", with_role(table, "calibration")["speaker"]))
        work = [sum(trainer.work(rows) for trainer in self.trainers) for rows in (table, heard)]
        oversized = heard["speaker"].n_unique() >= 24 and any(each.is_oversized(table) for each in self.trainers)
        if self._set_aside and work[1] and (work[0] > MAX_RETRAINED_WORK or oversized):
            table = held_out.set_aside(table, self._settings.seed)
            count = with_role(table, "calibration")["speaker"].n_unique()
            self.experiment.note(
                f"The extractor is large, so {count} training speakers are kept from it to calibrate on."
            )
        return replace(self.usable, table=table)

    @cached_property
    def embedders(self) -> list[Embedder]:
        """The trained embedders. Each goes as far as `--until` allows before the run stops."""
        embedders = []
        for trainer in self.trainers:
            with suppress(Stopped):
                embedders.append(trainer.fit(self.experiment, self.training))
        if len(embedders) < len(self.trainers):
            raise Stopped
        return embedders

    @property
    def fingerprint(self) -> str:
        """A digest of everything that turns audio into this system's vectors."""
        return digest([embedder.fingerprint for embedder in self.embedders])

    @cached_property
    def _embedded(self) -> tuple[dict[str, int], Embedded]:
        embedders, names = self.embedders, [name for name in self.utterances["id"] if name not in self._unembedded]
        if new := self.utterances.height - len(self.usable.recordings):  # Only in a dry run.
            with self.experiment.stage("ivectors"):
                self.experiment.announce("ivectors", f"{new} utterances are new or changed")
        recordings = self.usable.of(names)
        parts = [self.experiment.embed(embedder, recordings) for embedder in embedders]
        self._widths = [part.vectors.shape[1] for part in parts]
        conditions = columns(np.array([each.summary.read() for each in recordings]), CONDITIONS)
        return {name: row for row, name in enumerate(names)}, join(parts, conditions, ())

    def embedded(self, names: Names) -> Embedded:
        """The vectors, measures and recordings of some utterances."""
        (rows, embedded), recordings = self._embedded, self.usable.of(names)
        return replace(embedded[[rows[name] for name in identifiers(names)]], recordings=recordings)

    def vectors(self, names: Names) -> np.ndarray:
        """(utterances, dim)."""
        rows, embedded = self._embedded
        return embedded.vectors[[rows[each.name] for each in self.usable.of(names)]]

    def measures(self, names: Names) -> dict[str, np.ndarray]:
        """The quality measures by name, each (utterances, width)."""
        return dict(self.embedded(names).measures)

    def quality(self, names: Names) -> np.ndarray:
        """SNR, modulation index, spectral entropy and UBM log-likelihood per frame, (utterances, 4)."""
        if not self._analysis.quality:
            raise InputError("This system has no signal quality measures. Make it with quality=True.")
        signal = [each.summary.facts["quality"] for each in self.usable.of(names)]
        return np.column_stack([signal, self.measures(names)["0/likelihood"]])

    def digests(self, names: Names) -> list[str]:
        """A digest of each utterance's audio, which is equal for copies of one recording."""
        return [each.digest for each in self.usable.of(names)]

    @property
    def uses_ivectors(self) -> bool:
        """Whether there is an extractor. GMM-UBM scoring and networks have none."""
        return self._settings.plda.scorer != "gmm-ubm" and any(
            isinstance(each, IVectorTrainer) for each in self._trainers
        )

    @property
    def _ivectors(self) -> IVectors:
        if not (found := [each for each in self.embedders if isinstance(each, IVectors)]):
            raise InputError("This system has no UBM, and so no frame features or statistics.")
        return found[0]

    @property
    def ubm(self) -> UBM:
        """That of the first front end, as are `frames` and `statistics`."""
        return self._ivectors.ubm

    def frames(self, names: Names) -> list[np.ndarray]:
        """Each utterance's (speech frames, dim) features."""
        return [each.fresh().frames(self._analysis.front_ends[0]) for each in self.usable.of(names)]

    def frame_counts(self, names: Names) -> np.ndarray:
        """Each utterance's number of speech frames."""
        return np.array([each.shape(self._analysis.front_ends[0])[0] for each in self.usable.of(names)])

    def statistics(self, names: Names) -> Statistics:
        """Each utterance's Baum-Welch statistics."""
        return self._ivectors.statistics([each.fresh() for each in self.usable.of(names)])


def prepare(*systems: Embedding) -> None:
    """Check that the machine can hold all the systems, and take each as far as its vectors.

    `--until` and `--dry-run` stop the run only after every system has gone as far as it may.
    """
    experiment, needs = systems[0].experiment, [system._needs() for system in systems]
    memory, disk = max(each.memory for each in needs), sum(each.disk for each in needs)
    experiment.needs = f"needs about {size_text(memory)} of memory and {size_text(disk)} of disk"
    if not experiment.dry_run:
        sizes.require_room(sizes.Needs(memory, disk))
        shares = [len(system._features.missing) / system._table.height for system in systems]
        sizes.require_disk(experiment.folder.cache, float(np.dot([each.disk for each in needs], shares)))
    for system in systems:
        system.usable  # noqa: B018  All unusable audio is named before anything is trained.
    for system in systems:
        with suppress(Stopped):
            system._embedded  # noqa: B018
    if not all("_embedded" in vars(system) for system in systems):
        raise Stopped
