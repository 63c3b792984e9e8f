"""A speaker-verification system on a table of utterances: what recipes ask for vectors, back ends and scores."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ...errors import InputError
from ...evaluation import ScoredTrials
from ...plda import Backend, Rule
from ...plda.joined import fit_joined
from ...plda.normalization import sample_cohort
from ..corpora import Corpus, Protocol, among, code_digest, drop_utterances, with_role
from ..formats.digests import digest, digest_arrays, digest_buffers
from ..model.embedder import Embedded
from ..model.ivectors import IVectors
from ..model.scorers import BackendScorer, Enrolled, GmmUbmScorer, Scorer
from ..model.verifier import Verifier
from .embedding import Embedding
from .trainers import Names, identifiers

UNCALIBRATED = "Scores from System.evaluate are not calibrated, so their actual DCF and Cllr mean little."


class System(Embedding):
    """The embedders that the roles in `utterances` train, and a vector for every row.

    Nothing runs until it is asked for, and everything comes from the cache where it can.

    quality: also make the signal measures of `quality()`.
    fit_sizes: lower the sizes that the user did not set to what the training set supports.
    set_aside: keep some speakers from an extractor that is too large to train again for `calibrate`.
    front_end: a `FrameFunction` to use in the place of the settings' front end.
    more_front_ends: each gets its own UBM and extractor, and an utterance's vector is all its i-vectors joined.
    trainers: what makes the embedders, in the place of all the above.
    scorer: a subclass of `Scorer` to use in the place of the settings' one.
    """

    def backend(
        self, training: pl.DataFrame | None = None, *, channels: np.ndarray | None = None, **changes: Any
    ) -> Backend:
        """A back end trained on `training` (default: the role `plda`), with `changes` to the `plda` settings.

        `channels` has a label or weights for each row, and makes the PLDA multi-channel. The cohort is the rows with
        that role among the training speakers, or else the training rows.
        """
        if self._settings.plda.scorer == "gmm-ubm":
            raise InputError("plda.scorer is gmm-ubm, which has no vectors and no back end. Set it to plda or cosine.")
        training = with_role(self.utterances, "plda") if training is None else training
        options = self.settings.plda.model_dump(exclude={"rule", "relevance"}) | changes
        vectors, speakers = self.vectors(training), training["speaker"].rank("dense").to_numpy()
        others = with_role(self.utterances, "plda").filter(~among("speaker", training["speaker"]))
        members = with_role(self.utterances, "cohort").filter(~among("speaker", others["speaker"]))
        members = members[sample_cohort(np.arange(members.height * (options["normalization"] != "none")))]
        cohort = self.vectors(members) if members.height else None
        labels = {"sessions": training["session"], "cohort_speakers": members["speaker"]}
        labels = {name: column.rank("dense").to_numpy() for name, column in labels.items() if len(column)}
        data = digest(
            [
                None if part is None else digest_buffers(part)
                for part in (vectors, speakers, channels, cohort, *labels.values())
            ]
        )
        inputs = {**{f"plda.{name}": value for name, value in options.items()}, "training vectors": data}
        widths = (
            () if all(isinstance(each, IVectors) for each in self.embedders) else self._widths
        )  # They have one scale.
        state = self.experiment.cached(
            "plda",
            inputs,
            lambda: fit_joined(Backend(**options), widths, vectors, speakers, channels, cohort, **labels).state(),
        )
        return Backend.from_state(state)

    def scorer(self, training: pl.DataFrame | None = None, **changes: Any) -> Scorer:
        """What the system scores with, trained as by `backend`."""
        plda, training = self.settings.plda, with_role(self.utterances, "plda") if training is None else training
        if self.own_scorer:
            with self.experiment.stage("plda"):
                return self.own_scorer.fit(self.vectors(training), training["speaker"].rank("dense").to_numpy() - 1)
        if plda.scorer == "gmm-ubm":
            return GmmUbmScorer(self._ivectors, plda.relevance)
        backend, first, *others = self.backend(training, **changes), *self._widths
        return BackendScorer(backend.trained_, plda.rule, first if others else 0)

    def model(self, scorer: Scorer | None = None) -> Verifier:
        """The system as an uncalibrated `Verifier`."""
        return Verifier(self.embedders, scorer or self.scorer(), fingerprint=self.fingerprint)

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
            self.experiment.note(UNCALIBRATED * note)
            return self.scored(protocol, model.score(*self.trials(protocol, model)))

    def trials(self, protocol: Protocol, model: Verifier) -> tuple[Enrolled, Embedded, tuple[np.ndarray, np.ndarray]]:
        """A protocol as the arguments of `Verifier.score`."""
        (models, model_index), (tests, test_index) = (indexed(protocol.trials[side]) for side in ("model", "test"))
        names, counts = (
            [name for each in models for name in protocol.enroll[each]],
            [len(protocol.enroll[each]) for each in models],
        )
        enrolled = Enrolled(self.embedded(names), np.array(counts))
        if model.scorer.pools:
            inputs = {"system": self.fingerprint, "pooled sessions": digest([self.digests(names), counts])}
            found = self.experiment.cached("scores", inputs, lambda: {"pooled": model.pool(enrolled)})
            enrolled = replace(enrolled, pooled=found["pooled"])
        return enrolled, self.embedded(tests), (model_index, test_index)

    def score(self, protocol: Protocol, model: Verifier) -> np.ndarray:
        """What `model.score` gives for a protocol's trials, from the cache if it can be."""
        enrolled, tests, pairs = self.trials(protocol, model)
        audio = [self.digests([each.name for each in side.recordings]) for side in (enrolled.members, tests)]
        parts = {"scorer": model.scorer, "calibration": model.calibration}
        inputs = {name: part and digest_arrays(part.state()) for name, part in parts.items()}
        inputs |= {"system": self.fingerprint, "trials": digest([audio, digest_buffers(enrolled.sizes, *pairs)])}
        inputs["code"] = self.own_scorer and code_digest(self.own_scorer)
        return self.experiment.cached("scores", inputs, lambda: {"scores": model.score(enrolled, tests, pairs)})[
            "scores"
        ]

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


def indexed(names: pl.Series) -> tuple[list[str], np.ndarray]:
    """The distinct names in order, and the place of each of `names` among them."""
    distinct = names.cast(pl.String).unique().sort()
    return distinct.to_list(), names.cast(pl.String).cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)
