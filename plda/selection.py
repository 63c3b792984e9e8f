"""Choosing the whitening and the shrinkage by cross-validation over the training speakers.

The candidates are a short list, not a grid. An i-vector extractor gives each speaker that it was trained on directions
of their own, which no stranger has. On such vectors a free search picks full between-speaker shrinkage with no
within-speaker shrinkage, and that doubles the errors on new speakers. Every candidate here is safe for strangers.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..evaluation.folds import deal
from .enrollment import starts_of
from .options import AUTOMATIC, Options
from .trained import TrainedBackend

MAX_FOLDS = 4
# Speakers with several vectors, or with several sessions, that cross-validation needs.
MIN_SPEAKERS, MIN_CROSS_SESSION_SPEAKERS = 4, 8
# The sample on which the candidates are compared.
MAX_SPEAKERS, MAX_VECTORS, MAX_HELD_OUT_SPEAKERS, MAX_HELD_OUT_VECTORS = 1500, 8000, 150, 1200
# A speaker's sessions are dealt into this many parts, and no trial stays inside one part.
PARTS = 4
ENROLL_COUNT = 5
FALSE_ALARM_RATES = np.geomspace(0.005, 0.2, 12)
# With few speakers the folds are noisy, and want more shrinkage than the whole set does. So a candidate replaces the
# papers' back end only if its gain, less two standard errors, is a share of MARGIN + FEW_MARGIN / speakers.
MARGIN, FEW_MARGIN = 0.02, 2.0
WEAK_WHITENING = 0.2


class Choice(NamedTuple):
    whiten: float
    shrinkage: float
    within_shrinkage: float


# Trains without shrinkage, given (count, dim) vectors, (count,) speaker codes and the whitening.
Trainer = Callable[[np.ndarray, np.ndarray, float], TrainedBackend]


def choose(
    options: Options,
    vectors: np.ndarray,
    speakers: np.ndarray,
    sessions: np.ndarray | None,
    train: Trainer,
    *,
    multichannel: bool,
) -> tuple[dict[str, float], str]:
    """Values for the options that are "auto", and a sentence that reports them. Labels are (count,) codes."""
    names = [name for name in AUTOMATIC if getattr(options, name) == "auto"]
    given = {name: getattr(options, name) for name in AUTOMATIC if name not in names}
    if options.scorer == "cosine":
        names, given = [name for name in names if name == "whiten"], given | {"shrinkage": 0, "within_shrinkage": 0}
    if multichannel:  # Shrinkage gives PLDA full rank, and each mix of enrolment channels costs the cube of the rank.
        given = {"shrinkage": 0} | given
    if not names:
        return {}, ""
    speaker_count = int(speakers.max()) + 1
    candidates = list(dict.fromkeys(each._replace(**given) for each in _candidates(speaker_count, *vectors.shape)))

    units, cross_session, results = np.arange(len(speakers)), False, []
    if sessions is not None:
        repeated = _repeated(speakers, sessions)
        if repeated.all() or repeated.sum() >= MIN_CROSS_SESSION_SPEAKERS:
            units, cross_session = sessions, True
    for fold in _folds(speakers, units):
        with suppress(InputError):  # The other speakers alone may be too few to train this back end.
            results.append(fold.measure(candidates, vectors, train))
    if results:
        misses, separations = zip(*results, strict=True)
        margin = MARGIN + FEW_MARGIN / speaker_count
        best = candidates[_best(np.hstack(misses), np.mean(separations, axis=0), margin)]
        how = "by cross-validation over speakers, " + (
            "with trials across sessions" if cross_session else "with trials that may stay inside one session"
        )
    else:
        best, how = candidates[0], f"as the papers do, since cross-validation needs {MIN_SPEAKERS} repeated speakers"
    chosen = {name: getattr(best, name) for name in names}
    return chosen, f"Chose {', '.join(f'{name}={value:g}' for name, value in chosen.items())} {how}."


def _best(misses: np.ndarray, separations: np.ndarray, margin: float) -> int:
    """The winner, from (candidates, speakers) miss rates. Where those are equal, (candidates,) separations decide."""
    means, gains = misses.mean(axis=1), misses[0] - misses
    doubt = 2 * gains.std(axis=1) / np.sqrt(max(1, misses.shape[1] - 1))
    allowed = gains.mean(axis=1) - doubt >= margin * means[0]
    allowed[0] = True
    return int(np.lexsort((-separations, means, ~allowed))[0])


def _candidates(speakers: int, count: int, dim: int) -> list[Choice]:
    """From the papers' back end up to the most shrinkage that is safe, then on towards a centred cosine."""
    # The fewer the speakers, the less their covariances say about strangers. But with few vectors for each dimension,
    # the directions that the speakers do not span hold mostly noise, and must not count for much.
    between, within = 160 / (160 + speakers) * min(1, count / (15 * dim)), 70 / (70 + speakers)
    steps = ((0, 0), (0.25, 0.05), (0.5, 0.5), (1, 1))
    whitened = [Choice(True, round(first * between, 2), round(second * within, 2)) for first, second in steps]
    return [*whitened, Choice(WEAK_WHITENING, 0.25, 0.5), Choice(WEAK_WHITENING, 0.5, 0.9)]


@dataclass(frozen=True, eq=False)
class _Fold:
    """Rows to train on, and rows of other speakers that are scored against models made from them."""

    training: np.ndarray
    speakers: np.ndarray  # codes from 0 up, for `training`
    tests: np.ndarray
    models: list[np.ndarray]
    owners: np.ndarray  # (models,): a code for each model's speaker
    targets: np.ndarray  # (models, tests) masks
    nontargets: np.ndarray

    def measure(self, candidates: list[Choice], vectors: np.ndarray, train: Trainer) -> tuple[np.ndarray, np.ndarray]:
        """(candidates, speakers) miss rates, averaged over `FALSE_ALARM_RATES`, and (candidates,) score separations."""
        training, enrollments = vectors[self.training], [vectors[rows] for rows in self.models]
        owners = np.unique(self.owners[self.targets.nonzero()[0]], return_inverse=True)[1]
        misses, separations = [], []
        trained = {whiten: train(training, self.speakers, whiten) for whiten in {each.whiten for each in candidates}}
        for whiten, *shrinkages in candidates:
            backend = trained[whiten]
            backend = replace(backend, plda=backend.plda and backend.plda.shrink(*shrinkages))
            scores = backend.score_matrix(enrollments, vectors[self.tests])
            same, other = scores[self.targets], scores[self.nontargets]
            missed = np.mean(same[:, None] <= np.quantile(other, 1 - FALSE_ALARM_RATES), axis=1)
            misses.append(np.bincount(owners, missed) / np.bincount(owners))
            separations.append((same.mean() - other.mean()) / (same.std() + other.std() + 1e-12))
        return np.array(misses), np.array(separations)


def _folds(speakers: np.ndarray, sessions: np.ndarray) -> Iterator[_Fold]:
    """The folds depend on the order of the rows, but not on how speakers and sessions are named."""
    repeated = _repeated(speakers, sessions)
    if repeated.sum() < MIN_SPEAKERS:
        return
    count, lots = min(MAX_FOLDS, int(repeated.sum()) // 2), np.random.default_rng(0).permutation(len(speakers))
    firsts = np.unique(speakers, return_index=True)[1]
    # Speakers who give target trials come first, so that every fold is dealt some.
    turns = np.lexsort((lots[firsts], ~repeated)).argsort()[speakers]
    rows = lots[turns[lots] < MAX_SPEAKERS]
    _, firsts, codes = np.unique(sessions[rows], return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    parts = np.zeros_like(speakers)
    parts[rows] = PARTS * turns[rows] + (places_in_group(turns[rows[firsts[order]]]) % PARTS)[order.argsort()][codes]

    sample = _evenly(rows, parts, MAX_VECTORS)
    for held in deal(len(repeated), count):
        training = sample[~np.isin(turns[sample], held)]
        held_out = rows[np.isin(turns[rows], held[:MAX_HELD_OUT_SPEAKERS])]
        tests = _evenly(held_out, parts, MAX_HELD_OUT_VECTORS)
        tests = tests[np.argsort(parts[tests], kind="stable")]
        starts = np.flatnonzero(places_in_group(parts[tests]) % ENROLL_COUNT == 0)
        same = turns[tests[starts], None] == turns[tests]
        targets = same & (parts[tests[starts], None] != parts[tests])
        codes = np.unique(turns[training], return_inverse=True)[1]
        yield _Fold(training, codes, tests, np.split(tests, starts[1:]), turns[tests[starts]], targets, ~same)


def _evenly(rows: np.ndarray, groups: np.ndarray, limit: int) -> np.ndarray:
    """At most `limit` of `rows`, taken from each group in turn."""
    return rows[np.argsort(places_in_group(groups[rows]), kind="stable")[:limit]]


def _repeated(speakers: np.ndarray, sessions: np.ndarray) -> np.ndarray:
    """The (speakers,) mask of those with more than one session."""
    firsts = np.unique(speakers, return_index=True)[1]
    return np.bincount(speakers, sessions != sessions[firsts][speakers]) > 0


def places_in_group(groups: np.ndarray) -> np.ndarray:
    """For each of (count,) codes, how many equal ones come before it."""
    order, places = np.argsort(groups, kind="stable"), np.empty(len(groups), np.intp)
    places[order] = np.arange(len(groups)) - starts_of(np.bincount(groups))[groups[order]]
    return places
