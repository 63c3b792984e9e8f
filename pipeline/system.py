"""A speaker-verification system on a table of utterances: what recipes ask for vectors, back ends and scores."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ..errors import InputError
from ..evaluation import ScoredTrials
from ..ivector import IVectorExtractor
from ..plda import Backend, Rule
from ..plda.normalization import sample_cohort
from ..ubm import UBM
from . import stages
from .cache.digests import digest, digest_buffers
from .cache.items import Item
from .corpora import Protocol, with_role
from .corpora.table import among
from .experiment import Experiment, Stopped
from .scoring import Groups, Scorer, pooled_statistics
from .settings import Settings
from .sizes import Needs, supported_sizes

Names = Sequence[str] | pl.Series | pl.DataFrame
"""Utterances, by identifier or as rows of the table."""

FAULTS_SHOWN = 50


class System:
    """The UBM and extractor that the roles in `utterances` train, and an i-vector for every row.

    Nothing runs until it is asked for, and everything comes from the cache where it can. `quality` adds quality
    measures. `fit_sizes` lowers the sizes that the user did not set to what the training set supports.
    """

    def __init__(
        self,
        experiment: Experiment,
        utterances: pl.DataFrame,
        settings: Settings | None = None,
        *,
        quality: bool = False,
        fit_sizes: bool = False,
    ) -> None:
        self.experiment, self._table = experiment, utterances.sort("id")
        self._settings, self._quality, self._fit_sizes = settings or experiment.settings, quality, fit_sizes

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
            lines = [f"  {name}: {faults[name]}" for name in theirs[:FAULTS_SHOWN]]
            rest = [f"  and {len(theirs) - FAULTS_SHOWN} more, in the log"] * (len(theirs) > FAULTS_SHOWN)
            heading = (
                f"{len(theirs)} of {self._table.height} utterances are unusable. Mend them, or pass --missing skip."
            )
            raise InputError("\n".join([heading, *lines, *rest]))
        if faults:
            self.experiment.note(
                f"Skipped {len(faults)} of {self._table.height} utterances as unusable; the log names them."
            )

    @property
    def skipped(self) -> list[str]:
        """The unusable utterances."""
        return list(self._features[1])

    @cached_property
    def utterances(self) -> pl.DataFrame:
        """The usable rows."""
        return self._table.filter(~among("id", self.skipped))

    def _items(self, names: Names) -> list[Item]:
        items, names = self._features[0], _identifiers(names)
        if self.experiment.dry_run and not all(name in items for name in names):
            raise Stopped
        return [items[name] for name in names]

    def _training(self, role: str) -> list[Item]:
        rows = with_role(self.utterances, role)
        if rows.height < 2:
            raise InputError(
                f"{rows.height} usable utterances have the role {role}, and it needs at least 2. Add speech."
            )
        return self._items(rows)

    @cached_property
    def settings(self) -> Settings:
        """The settings, with the sizes that are really used."""
        if not self._fit_sizes:
            return self._settings
        training, utterances = self._training("ubm"), len(self._training("extractor"))
        frames = sum(item.shape[0] for item in training)
        sizes = supported_sizes(self._settings, frames, training[0].shape[1], utterances, self.experiment.given)
        if sizes:
            chosen = " and ".join(f"{name}={size}" for name, size in sizes.items())
            self.experiment.note(
                f"{utterances:,} training utterances are too few for the default sizes: using {chosen}."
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
        extractor, names = self._extractor, self.utterances["id"].to_list()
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
        """False for GMM-UBM scoring, which needs no extractor."""
        return self._settings.plda.scorer != "gmm-ubm"

    @property
    def ubm(self) -> UBM:
        return self._ubm.model

    @property
    def extractor(self) -> IVectorExtractor:
        return self._extractor.model

    @property
    def fingerprint(self) -> str:
        """A digest of everything that turns audio into this system's vectors."""
        return digest([self.settings.flat("features"), self._ubm.digest, self.uses_ivectors and self._extractor.digest])

    def digests(self, names: Names) -> list[str]:
        """A digest of each utterance's features, which is equal for copies of one recording."""
        return [item.digest for item in self._items(names)]

    def frames(self, names: Names) -> list[np.ndarray]:
        """Each utterance's (speech frames, dim) features."""
        return [item.read() for item in self._items(names)]

    def frame_counts(self, names: Names) -> np.ndarray:
        """Each utterance's number of speech frames."""
        return np.array([item.shape[0] for item in self._items(names)])

    def vectors(self, names: Names) -> np.ndarray:
        """I-vectors, (utterances, dim)."""
        rows, vectors = self._vectors
        return vectors[[rows[name] for name in _identifiers(names)]]

    def quality(self, names: Names) -> np.ndarray:
        """SNR, modulation index, spectral entropy and UBM log-likelihood per frame, (utterances, 4)."""
        totals = np.array([self._ivectors[name].facts["log_likelihood"] for name in _identifiers(names)])
        return np.column_stack(
            [[item.facts["quality"] for item in self._items(names)], totals / self.frame_counts(names)]
        )

    def pooled_vectors(self, groups: Groups) -> np.ndarray:
        """One i-vector from the summed statistics of each group of utterances, (groups, dim)."""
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

    def backend(
        self, training: pl.DataFrame | None = None, *, channels: np.ndarray | None = None, **changes: Any
    ) -> Backend:
        """A back end trained on `training` (default: the role `plda`), with `changes` to the `plda` settings.

        `channels` has a label or weights for each row, and makes the PLDA multi-channel. The cohort is the rows with
        that role among the training speakers, or else the training rows.
        """
        training = with_role(self.utterances, "plda") if training is None else training
        options = self.settings.plda.model_dump(exclude={"rule", "relevance"}) | changes
        vectors, speakers = self.vectors(training), training["speaker"].rank("dense").to_numpy()
        others = with_role(self.utterances, "plda").filter(~among("speaker", training["speaker"]))
        members = with_role(self.utterances, "cohort").filter(~among("speaker", others["speaker"]))
        cohort = sample_cohort(self.vectors(members)) if options["normalization"] != "none" and members.height else None
        data = digest(
            [None if part is None else digest_buffers(part) for part in (vectors, speakers, channels, cohort)]
        )
        inputs = {**{f"plda.{name}": value for name, value in options.items()}, "training vectors": data}
        state = self.experiment.cached(
            "plda", inputs, lambda: Backend(**options).fit(vectors, speakers, channels, cohort).state()
        )
        return Backend.from_state(state)

    def scorer(self, training: pl.DataFrame | None = None) -> Scorer:
        """What the settings score with, trained on `training` (default: the role `plda`)."""
        plda = self.settings.plda
        return Scorer(self.backend(training) if self.uses_ivectors else None, plda.rule, plda.relevance)

    def evaluate(self, protocol: Protocol, backend: Backend | None = None, rule: Rule | None = None) -> ScoredTrials:
        """Uncalibrated scores of a protocol's trials, in their order. Defaults come from the settings."""
        scorer = Scorer(backend or self.backend(), rule or self.settings.plda.rule)
        return self.scored(protocol, self.score(protocol, scorer))

    def score(self, protocol: Protocol, scorer: Scorer) -> np.ndarray:
        """The scores alone."""
        (models, model_index), (tests, test_index) = (indexed(protocol.trials[side]) for side in ("model", "test"))
        with self.experiment.stage("scores"):
            return scorer.score(self, [protocol.enroll[model] for model in models], tests, model_index, test_index)

    def scored(self, protocol: Protocol, scores: np.ndarray) -> ScoredTrials:
        """`scores` with the labels and speakers of the protocol's trials."""
        trials = protocol.trials
        (models, model_index), (tests, test_index) = indexed(trials["model"]), indexed(trials["test"])
        return ScoredTrials(
            scores,
            trials["target"].to_numpy(),
            self.speaker_codes([protocol.enroll[model][0] for model in models])[model_index],
            self.speaker_codes(tests)[test_index],
            trials["known"].to_numpy() if "known" in trials.columns else None,
        )

    def speaker_codes(self, names: Names) -> np.ndarray:
        """A number for each utterance's speaker, which means the same person in all of the experiment's systems."""
        return np.array([self._speaker_code[name] for name in _identifiers(names)])

    @cached_property
    def _speaker_code(self) -> dict[str, int]:
        codes = self.experiment.speakers
        return {name: codes.setdefault(speaker, len(codes)) for name, speaker in self._table["id", "speaker"].rows()}


def prepare(*systems: System) -> None:
    """Take the systems as far as their i-vectors, stage by stage, so that `--until` and `--dry-run` see them all."""
    steps = {
        "features": "_features",
        "ubm": "_ubm",
        "stats": "_statistics",
        "extractor": "_extractor",
        "ivectors": "_ivectors",
    }
    for stage, result in steps.items():
        for system in systems:
            if system.uses_ivectors or stage in ("features", "ubm"):
                with suppress(Stopped) if system.experiment.dry_run else nullcontext():
                    getattr(system, result)


def indexed(names: pl.Series) -> tuple[list[str], np.ndarray]:
    """The distinct names in order, and the place of each of `names` among them."""
    distinct = names.cast(pl.String).unique().sort()
    return distinct.to_list(), names.cast(pl.String).cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)


def _identifiers(names: Names | Iterable[str]) -> list[str]:
    return names["id"].to_list() if isinstance(names, pl.DataFrame) else list(names)
