"""A speaker-verification system on a table of utterances: what recipes ask for vectors, back ends and scores."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ..evaluation import ScoredTrials
from ..features import FrontEnd
from ..plda import Backend, Rule
from ..plda.normalization import sample_cohort
from ..ubm import UBM
from .cache.digests import digest, digest_buffers
from .chain import STEPS, Chain, Names, identifiers
from .corpora import Protocol, with_role
from .corpora.table import among
from .experiment import Experiment, Stopped
from .scoring import Groups, Scorer
from .settings import Settings


class System:
    """The UBM and extractor that the roles in `utterances` train, and an i-vector for every row.

    Nothing runs until it is asked for, and everything comes from the cache where it can. `quality` adds quality
    measures. `fit_sizes` lowers the sizes that the user did not set to what the training set supports. Each of
    `more_front_ends` gets its own UBM and extractor, and an utterance's vector is then all its i-vectors joined.
    """

    def __init__(
        self,
        experiment: Experiment,
        utterances: pl.DataFrame,
        settings: Settings | None = None,
        *,
        quality: bool = False,
        fit_sizes: bool = False,
        more_front_ends: Sequence[FrontEnd] = (),
    ) -> None:
        self.experiment, self._table, settings = experiment, utterances.sort("id"), settings or experiment.settings
        variants = [settings, *(settings.model_copy(update={"features": other}) for other in more_front_ends)]
        self.chains = [Chain(experiment, self._table, each, quality=quality, fit_sizes=fit_sizes) for each in variants]

    def on(self, utterances: pl.DataFrame) -> "System":
        """A system with the same settings and sizes on other rows."""
        other = System(self.experiment, utterances)
        other.chains = [Chain(self.experiment, other._table, chain.settings) for chain in self.chains]
        return other

    @property
    def skipped(self) -> list[str]:
        """The unusable utterances."""
        return sorted({name for chain in self.chains for name in chain.skipped})

    @cached_property
    def utterances(self) -> pl.DataFrame:
        """The usable rows."""
        return self._table.filter(~among("id", self.skipped))

    @property
    def settings(self) -> Settings:
        """The settings, with the sizes that are really used."""
        return self.chains[0].settings

    @property
    def uses_ivectors(self) -> bool:
        """False for GMM-UBM scoring, which needs no extractor and only the first front end."""
        return self.chains[0].uses_ivectors

    @property
    def ubm(self) -> UBM:
        return self.chains[0].ubm

    @property
    def fingerprint(self) -> str:
        """A digest of everything that turns audio into this system's vectors."""
        return digest([chain.fingerprint for chain in self.chains])

    def digests(self, names: Names) -> list[str]:
        """A digest of each utterance's features, which is equal for copies of one recording."""
        return ["".join(parts) for parts in zip(*(chain.digests(names) for chain in self.chains), strict=True)]

    def frames(self, names: Names) -> list[np.ndarray]:
        """Each utterance's (speech frames, dim) features."""
        return self.chains[0].frames(names)

    def frame_counts(self, names: Names) -> np.ndarray:
        """Each utterance's number of speech frames."""
        return self.chains[0].frame_counts(names)

    def quality(self, names: Names) -> np.ndarray:
        """SNR, modulation index, spectral entropy and UBM log-likelihood per frame, (utterances, 4)."""
        return self.chains[0].quality(names)

    def vectors(self, names: Names) -> np.ndarray:
        """I-vectors, (utterances, dim)."""
        return np.hstack([chain.vectors(names) for chain in self.chains])

    def pooled_vectors(self, groups: Groups) -> np.ndarray:
        """One i-vector from the summed statistics of each group of utterances, (groups, dim)."""
        return np.hstack([chain.pooled_vectors(groups) for chain in self.chains])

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

    def scorer(self, training: pl.DataFrame | None = None, **changes: Any) -> Scorer:
        """What the settings score with, trained as by `backend`."""
        plda = self.settings.plda
        return Scorer(self.backend(training, **changes) if self.uses_ivectors else None, plda.rule, plda.relevance)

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
        return np.array([self._speaker_code[name] for name in identifiers(names)])

    @cached_property
    def _speaker_code(self) -> dict[str, int]:
        codes = self.experiment.speakers
        return {name: codes.setdefault(speaker, len(codes)) for name, speaker in self._table["id", "speaker"].rows()}


def prepare(*systems: System) -> None:
    """Take the systems as far as their i-vectors, stage by stage, so that `--until` and `--dry-run` see them all."""
    for stage in STEPS:
        for chain in (chain for system in systems for chain in system.chains):
            with suppress(Stopped) if chain.experiment.dry_run else nullcontext():
                chain.run(stage)


def indexed(names: pl.Series) -> tuple[list[str], np.ndarray]:
    """The distinct names in order, and the place of each of `names` among them."""
    distinct = names.cast(pl.String).unique().sort()
    return distinct.to_list(), names.cast(pl.String).cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)
