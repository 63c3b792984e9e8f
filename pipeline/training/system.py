"""A speaker-verification system on a table of utterances: what recipes ask for vectors, back ends and scores."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from ...errors import InputError
from ...evaluation import ScoredTrials
from ...plda import Backend, Rule
from ...ubm import UBM, Statistics
from ..corpora import Corpus, Protocol, among, code_digest, drop_utterances, with_role
from ..engine.progress import size_text
from ..engine.run import Stopped
from ..formats.digests import digest, digest_arrays, digest_buffers
from ..model.calibration import GuardedCalibration
from ..model.embedded import Embedded, Measures
from ..model.embedder import Embedder
from ..model.extractor import Extractor
from ..model.ivectors import IVectors
from ..model.recording import Analyzer, Intake
from ..model.scorers import BackendScorer, Enrolled, GmmUbmScorer, Pairs, Scorer
from ..model.verifier import Verifier
from ..settings import Settings
from . import sizes
from .backends import train_backend
from .choice import choose_trainers, keep_some_from_extractor
from .experiment import Experiment
from .ivectors import IVectorTrainer
from .recordings import Analysis, Features, Names, Usable, identifiers
from .trainers import Trainer

UNCALIBRATED = "Scores from System.evaluate are not calibrated, so their actual DCF and Cllr mean little."


class Plan(NamedTuple):
    """The trainers with the sizes that are really used, and the usable rows with the roles that they really have."""

    trainers: Sequence[Trainer]
    training: Usable


class Fitted(NamedTuple):
    """The trained extractor, what it made of the utterances, and each one's row in that."""

    extractor: Extractor
    embedded: Embedded
    rows: dict[str, int]


class System:
    """The extractor that the roles in `utterances` train, and a vector for every row.

    It goes through `read`, `plan` and `fit`, each of which does the ones before it, once, from the cache where it can.
    Every other method begins with the one that it needs.

    quality: also make the signal measures of `quality()`.
    fit_sizes: lower the sizes that the user did not set to what the training set supports.
    set_aside: keep some speakers from an extractor that is too large to train again for `calibrate`.
    front_end: a `FrameFunction` to use in the place of the settings' front end.
    more_front_ends: each gets its own UBM and extractor, and an utterance's vector is all its i-vectors joined.
    trainers: what makes the embedders, in the place of all the above.
    scorer: a subclass of `Scorer` to use in the place of the settings' one.
    """

    def __init__(
        self,
        experiment: Experiment,
        utterances: pl.DataFrame,
        settings: Settings | None = None,
        *,
        quality: bool = False,
        fit_sizes: bool = False,
        set_aside: bool = False,
        front_end: Analyzer | None = None,
        more_front_ends: Sequence[Analyzer] = (),
        trainers: Sequence[Trainer] = (),
        scorer: type[Scorer] | None = None,
    ) -> None:
        self.experiment, self.own_scorer, self._table = experiment, scorer, utterances.sort("id")
        self._settings = settings = settings or experiment.settings
        front_ends = [front_end or settings.features, *more_front_ends]
        self._trainers = trainers or choose_trainers(experiment, settings, front_ends, fit_sizes)
        intake = Intake(self._trainers[0].sample_rate or settings.features.sample_rate, settings.data.speech_only)
        analyzers = tuple(dict.fromkeys(each for trainer in self._trainers for each in trainer.front_ends))
        self._features = Features(experiment, self._table, Analysis(analyzers, intake, quality))
        self._set_aside, self._unembedded = set_aside, set[str]()
        self._usable: Usable | None = None
        self._plan: Plan | None = None
        self._fitted: Fitted | None = None

    def on(self, utterances: pl.DataFrame, embed: Sequence[str] | None = None) -> Self:
        """A system with the same settings and sizes on other rows. It reads only those that this one does not have.

        Of the rows that this one has, it embeds only those in `embed`, if that is given.
        """
        options = {"quality": self._features.analysis.quality, "trainers": self.trainers, "scorer": self.own_scorer}
        other = type(self)(self.experiment, utterances, self.settings, **options)
        shared = other._features.inherit(self.read())
        other._unembedded = set() if embed is None else shared.difference(embed)
        return other

    def read(self) -> Usable:
        """Run the stage `features`. Unusable audio is refused, unless it may be skipped."""
        if self._usable is None:
            self._usable = self._features.run(skip=self._settings.data.missing == "skip")
        return self._usable

    def plan(self) -> Plan:
        """Settle the sizes and the roles, now that the amount of speech is known."""
        if self._plan is None:
            usable = self.read()
            trainers = [trainer.sized(self.experiment, usable) for trainer in self._trainers]
            sizes.require_room(max(trainer.needs(self.experiment, self._table) for trainer in trainers))
            if self._set_aside:
                table = keep_some_from_extractor(self.experiment, trainers, usable.table, self._settings.seed)
                usable = replace(usable, table=table)
            self._plan = Plan(trainers, usable)
        return self._plan

    def fit(self) -> Fitted:
        """Train the embedders, and embed every row. Each goes as far as `--until` allows before the run stops."""
        if self._fitted is None:
            (trainers, training), embedders = self.plan(), []
            for trainer in trainers:
                with suppress(Stopped):
                    embedders.append(trainer.fit(self.experiment, training))
            if len(embedders) < len(trainers):
                raise Stopped
            if new := training.table.height - len(training.recordings):  # Only in a dry run.
                with self.experiment.stage("ivectors"):
                    self.experiment.announce("ivectors", f"{new} utterances are new or changed")
            extractor = Extractor(self._features.analysis.intake, embedders)
            names = [name for name in training.table["id"] if name not in self._unembedded]
            embedded = extractor.embed(training.of(names), via=self.experiment.embed)
            self._fitted = Fitted(extractor, embedded, {name: row for row, name in enumerate(names)})
        return self._fitted

    def needs(self) -> tuple[sizes.Needs, float]:
        """What the system takes when complete, and the share of its rows that the cache lacks."""
        needs = [each.needs(self.experiment, self._table) for each in self._trainers]
        disk = self._features.stored_bytes + sum(each.disk for each in needs)
        return sizes.Needs(max(each.memory for each in needs), disk), len(self._features.missing) / self._table.height

    @property
    def sample_rate(self) -> int:
        """The rate in Hz at which the corpus is read."""
        return self._features.analysis.intake.sample_rate

    @property
    def uses_ivectors(self) -> bool:
        """Whether it trains an i-vector extractor. GMM-UBM scoring and networks do not."""
        return self._settings.plda.uses_vectors and any(isinstance(each, IVectorTrainer) for each in self._trainers)

    @property
    def usable(self) -> Usable:
        """The rows that have usable audio, and their recordings."""
        return self.read()

    @property
    def utterances(self) -> pl.DataFrame:
        """The usable rows."""
        return self.read().table

    @property
    def skipped(self) -> list[str]:
        """The unusable utterances."""
        return self._table.filter(~among("id", self.utterances["id"]))["id"].to_list()

    @property
    def trainers(self) -> Sequence[Trainer]:
        """The trainers, with the sizes that are really used."""
        return self.plan().trainers

    @property
    def training(self) -> Usable:
        """The usable rows, with the roles that they really have in training."""
        return self.plan().training

    @property
    def settings(self) -> Settings:
        """The settings, with the sizes that are really used."""
        return next((each.settings for each in self.trainers if isinstance(each, IVectorTrainer)), self._settings)

    @property
    def extractor(self) -> Extractor:
        """What turns audio into this system's vectors."""
        return self.fit().extractor

    @property
    def embedders(self) -> Sequence[Embedder]:
        """Those of the extractor."""
        return self.extractor.embedders

    @property
    def fingerprint(self) -> str:
        """That of the extractor."""
        return self.extractor.fingerprint

    @property
    def ubm(self) -> UBM:
        """That of the first front end, as are `frames` and `statistics`."""
        return self._ivectors().ubm

    def retrains(self, rows: pl.DataFrame) -> bool:
        """Whether an embedder has heard speakers of `rows`, so that their vectors are unlike a stranger's."""
        heard = with_role(self.training.table, "extractor").filter(among("speaker", rows["speaker"]))
        return any(trainer.work(heard) for trainer in self.trainers)

    def embedded(self, names: Names) -> Embedded:
        """The vectors, measures, recordings and signatures of some utterances."""
        return self.fit().embedded[self._rows(names)].signed()

    def vectors(self, names: Names) -> np.ndarray:
        """(utterances, dim)."""
        return self.fit().embedded.vectors[self._rows(names)]

    def measures(self, names: Names) -> Measures:
        """The quality measures by name, each (utterances, width)."""
        return self.fit().embedded.measures.take(self._rows(names))

    def quality(self, names: Names) -> np.ndarray:
        """SNR, modulation index, spectral entropy and UBM log-likelihood per frame, (utterances, 4)."""
        if not self._features.analysis.quality:
            raise InputError("This system has no signal quality measures. Make it with quality=True.")
        signal = [each.summary.facts["quality"] for each in self.read().of(names)]
        return np.column_stack([signal, self.measures(names)["0/likelihood"]])

    def digests(self, names: Names) -> list[str]:
        """A digest of each utterance's samples, for the keys of the cache."""
        return [each.digest for each in self.read().of(names)]

    def frames(self, names: Names) -> list[np.ndarray]:
        """Each utterance's (speech frames, dim) features."""
        return [each.fresh().frames(self._features.analysis.front_ends[0]) for each in self.read().of(names)]

    def frame_counts(self, names: Names) -> np.ndarray:
        """Each utterance's number of speech frames."""
        return np.array([each.shape(self._features.analysis.front_ends[0])[0] for each in self.read().of(names)])

    def statistics(self, names: Names) -> Statistics:
        """Each utterance's Baum-Welch statistics."""
        return self._ivectors().statistics([each.fresh() for each in self.read().of(names)])

    def backend(
        self, training: pl.DataFrame | None = None, *, channels: np.ndarray | None = None, **changes: Any
    ) -> Backend:
        """A back end trained on `training` (default: the role `plda`), with `changes` to the `plda` settings.

        `channels` has a label or weights for each row, and makes the PLDA multi-channel. The cohort is the rows with
        that role among the training speakers, or else the training rows.
        """
        if not self._settings.plda.uses_vectors:
            raise InputError("plda.scorer is gmm-ubm, which has no vectors and no back end. Set it to plda or cosine.")
        options = self.settings.plda.model_dump(exclude={"rule", "relevance"}) | changes
        # I-vectors all have one scale, so their parts need no weighing.
        widths = () if all(isinstance(each, IVectors) for each in self.embedders) else self.fit().embedded.widths
        training = with_role(self.utterances, "plda") if training is None else training
        return train_backend(self.experiment, self.utterances, training, self.vectors, options, widths, channels)

    def scorer(self, training: pl.DataFrame | None = None, **changes: Any) -> Scorer:
        """What the system scores with, trained as by `backend`."""
        plda, training = self.settings.plda, with_role(self.utterances, "plda") if training is None else training
        if self.own_scorer:
            with self.experiment.stage("plda"):
                return self.own_scorer.fit(self.vectors(training), training["speaker"].rank("dense").to_numpy() - 1)
        if not plda.uses_vectors:
            return GmmUbmScorer(self._ivectors(), plda.relevance)
        backend, (first, *others) = self.backend(training, **changes), self.fit().embedded.widths
        return BackendScorer(backend.trained_, plda.rule, first if others else 0)

    def model(self, scorer: Scorer | None = None, calibration: GuardedCalibration | None = None) -> Verifier:
        """The system as a `Verifier`, which gives likelihood ratios if it has the `calibration` of that scorer."""
        return Verifier(self.extractor, scorer or self.scorer(), calibration)

    def evaluate(
        self, protocol: Protocol, backend: Backend | None = None, rule: Rule | None = None, *, note: bool = True
    ) -> ScoredTrials:
        """Uncalibrated scores of a protocol's trials, in order, less any that skipped utterances take with them.

        The back end and the rule come from the settings by default. `note` tells the user that they are uncalibrated.
        """
        protocol = drop_utterances(Corpus(self._table, protocol, [], "", True), self.skipped).protocol or protocol
        scorer = BackendScorer(backend.trained_, self.settings.plda.rule) if backend else self.scorer()
        model = self.model(replace(scorer, rule=rule) if rule and isinstance(scorer, BackendScorer) else scorer)
        with self.experiment.stage("scores"):
            if note:
                self.experiment.note(UNCALIBRATED)
            return self.scored(protocol, model.score(*self.trials(protocol, model, as_listed=True)))

    def trials(
        self, protocol: Protocol, model: Verifier, *, as_listed: bool = False
    ) -> tuple[Enrolled, Embedded, Pairs]:
        """A protocol as the arguments of `Verifier.score`. Unless it is taken `as_listed`, repeats count once."""
        (models, model_index), (tests, test_index) = (indexed(protocol.trials[side]) for side in ("model", "test"))
        sides = [name for each in models for name in protocol.enroll[each]], tests
        members, tested = (self.fit().embedded[self._rows(names)] for names in sides)
        enrolled = Enrolled(members, np.array([len(protocol.enroll[each]) for each in models]))
        if not as_listed:
            enrolled, tested = replace(enrolled, members=members.signed()).without_repeats(), tested.signed()
        if model.scorer.pools:
            inputs = {"system": self.fingerprint, "pooled sessions": self._digest(enrolled.members, enrolled.sizes)}
            found = self.experiment.cached("scores", inputs, lambda: {"pooled": model.pool(enrolled)})
            enrolled = replace(enrolled, pooled=found["pooled"])
        return enrolled, tested, (model_index, test_index)

    def score(self, protocol: Protocol, model: Verifier) -> np.ndarray:
        """What `model.score` gives for a protocol's trials, from the cache if it can be."""
        enrolled, tests, pairs = self.trials(protocol, model)
        parts = {"scorer": model.scorer, "calibration": model.calibration}
        inputs = {name: part and digest_arrays(part.state()) for name, part in parts.items()}
        inputs["trials"] = digest([self._digest(enrolled.members, enrolled.sizes), self._digest(tests, *pairs)])
        inputs |= {"system": self.fingerprint, "code": self.own_scorer and code_digest(self.own_scorer)}
        found = self.experiment.cached("scores", inputs, lambda: {"scores": model.score(enrolled, tests, pairs)})
        return found["scores"]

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
        codes, table = self.experiment.speakers, self._table
        for speaker in table["speaker"].unique(maintain_order=True):
            codes.setdefault(speaker, len(codes))
        speakers = pl.Series(identifiers(names), dtype=pl.String).replace_strict(table["id"], table["speaker"])
        return np.array([codes[speaker] for speaker in speakers])

    def _rows(self, names: Names) -> np.ndarray:
        rows = self.fit().rows
        return np.array([rows[each.name] for each in self.read().of(names)], np.intp)

    def _digest(self, embedded: Embedded, *arrays: np.ndarray) -> str:
        return digest([self.digests([each.name for each in embedded.recordings]), digest_buffers(*arrays)])

    def _ivectors(self) -> IVectors:
        if not (found := [each for each in self.embedders if isinstance(each, IVectors)]):
            raise InputError("This system has no UBM, and so no frame features or statistics.")
        return found[0]


def prepare(*systems: System) -> None:
    """Check that the machine can hold all the systems, and `fit` each.

    `--until` and `--dry-run` stop the run only after every system has gone as far as it may.
    """
    experiment, needs = systems[0].experiment, [system.needs() for system in systems]
    memory, disk = max(each.memory for each, _ in needs), sum(each.disk for each, _ in needs)
    experiment.needs = f"needs about {size_text(memory)} of memory and {size_text(disk)} of disk"
    if not experiment.dry_run:
        sizes.require_room(sizes.Needs(memory, disk))
        sizes.require_disk(experiment.folder.cache, sum(each.disk * share for each, share in needs))
    for system in systems:
        system.read()  # All unusable audio is named before anything is trained.
    fitted = []
    for system in systems:
        with suppress(Stopped):
            fitted.append(system.fit())
    if len(fitted) < len(systems):
        raise Stopped


def indexed(names: pl.Series) -> tuple[list[str], np.ndarray]:
    """The distinct names in order, and the place of each of `names` among them."""
    distinct = names.cast(pl.String).unique().sort()
    return distinct.to_list(), names.cast(pl.String).cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)
