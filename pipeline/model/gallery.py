"""People known by their voices, and the answer to "which of them is this?"."""

import json
import sqlite3
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...evaluation import open_set_probabilities
from ...plda.enrollment import starts_of
from ..formats.quoting import examples
from .case import NO_SUPPORT, WEAKENED
from .embedder import Embedded, columns
from .gallery_file import sweep, transaction, unpack
from .recording import Audio
from .shortlist import likeness, scored_ranks, sketch, sketcher
from .verifier import Verifier

NUMBER = np.dtype("<f4")
PEOPLE_AT_A_TIME, TESTS_AT_A_TIME = 512, 32
# Two vectors this close, relative to their length, come from one recording: only rounding parts them.
SAME_RECORDING = 1e-3
ALREADY_ENROLLED = "This very recording is enrolled, so the answer says nothing about the voice."


@dataclass(frozen=True)
class Candidate:
    """An enrolled speaker, the natural-log likelihood ratio that they spoke, and the probability that they did."""

    speaker: str
    llr: float
    probability: float


@dataclass(frozen=True)
class Identification:
    """Who spoke one recording.

    `speaker` is a name, or None if nobody enrolled is probable enough. `probability` belongs to that answer: it is the
    named speaker's, or else a stranger's. `p_stranger` is always a stranger's. `candidates` are the most probable
    enrolled speakers, the best first. `cautions` say why the answer may not deserve trust.
    """

    speaker: str | None
    probability: float
    p_stranger: float
    candidates: list[Candidate]
    cautions: list[str]


class Gallery:
    """Enrolled speakers in one SQLite file, which the first enrolment makes. It holds vectors and never audio.

    Each call is one transaction, so several threads or programs may share a gallery, and a kill leaves it whole.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def speakers(self) -> dict[str, int]:
        """The number of recordings of each enrolled speaker, in the order of their names."""
        with transaction(self.path, "read") as database:
            return dict(database.execute("SELECT speaker, count(*) FROM recordings GROUP BY speaker ORDER BY speaker"))

    def enroll(self, verifier: Verifier, speaker: str, audio: Sequence[Audio], *, side: int | None = None) -> int:
        """Add a speaker, or more recordings of one. Returns how many of the recordings were new."""
        name = clean_name(speaker)
        self.check(verifier)
        return self.add(verifier, [name] * len(audio), verifier.embed(audio, side=side, judge=True))[name]

    def add(self, verifier: Verifier, speakers: Sequence[str], embedded: Embedded) -> dict[str, int]:
        """Enrol what `verifier.embed` gave, with a name for each recording. Returns each name's count of new ones."""
        if len(speakers) != len(embedded):
            raise InputError(f"there are {len(speakers)} names for {len(embedded)} recordings. Give one for each.")
        _require_vectors(verifier)
        places: dict[str, list[int]] = {}
        for place, speaker in enumerate(speakers):
            places.setdefault(clean_name(speaker), []).append(place)
        layout, dim = _layout(embedded), embedded.vectors.shape[1]
        given = np.hstack([embedded.vectors, *embedded.measures.values()], dtype=NUMBER)
        added = dict.fromkeys(places, 0)
        with transaction(self.path, "create") as database:
            current = self._check(database, verifier, layout)
            for name, own in places.items():
                known = _rows(database, name, layout)[:, :dim]
                for row in given[own]:
                    if not _holds(known, row[:dim]):
                        database.execute("INSERT INTO recordings VALUES (?, ?)", (name, row.tobytes()))
                        known = np.vstack([known, row[:dim]])
                        added[name] += 1
            names = [name for name, count in added.items() if count]
            if not current:  # The first enrolment, or the first with another back end for the same vectors.
                names = [name for (name,) in database.execute("SELECT DISTINCT speaker FROM recordings")]
                facts = verifier.fingerprint, json.dumps(layout), sketcher(verifier.scorer)
                database.execute("DELETE FROM model")
                database.execute("INSERT INTO model VALUES (?, ?, ?)", facts)
            for block in _blocks(iter(names), PEOPLE_AT_A_TIME):
                members, sizes = _members(database, block, layout)
                sketches = (row.tobytes() for row in sketch(verifier.scorer, members.vectors, sizes))
                database.executemany("REPLACE INTO speakers VALUES (?, ?)", zip(block, sketches, strict=True))
        return added

    def remove(self, *speakers: str) -> None:
        """Erase these speakers' names and vectors from the file. If one is not enrolled, nobody is removed."""
        names = [(name,) for name in dict.fromkeys(map(clean_name, speakers))]
        with transaction(self.path, "write") as database:
            query = "SELECT 1 FROM speakers WHERE name = ?"
            if not (absent := [name[0] for name in names if not database.execute(query, name).fetchone()]):
                database.executemany("DELETE FROM recordings WHERE speaker = ?", names)
                database.executemany("DELETE FROM speakers WHERE name = ?", names)
        sweep(self.path)  # In either case, so that repeating a removal that was killed completes it.
        if absent:
            raise InputError(
                f"{self.path}: not enrolled: {examples(absent)}. Nobody was removed. See `ivkit gallery list`."
            )

    def identify(
        self,
        verifier: Verifier,
        audio: Sequence[Audio] | Embedded,
        *,
        side: int | None = None,
        p_stranger: float = 0.5,
        min_probability: float = 0.5,
        top: int = 5,
    ) -> list[Identification]:
        """Who spoke each recording, given as audio or as what `verifier.embed` gave.

        `p_stranger` is the prior that a recording's speaker is not enrolled; the enrolled share the rest equally.
        A speaker is named if their probability is above `min_probability`. `top` candidates are listed.
        """
        if not 0 <= min_probability < 1 or top < 1:
            raise InputError(
                f"min_probability is {min_probability} and top is {top}. Give one from 0 to below 1, and one from 1."
            )
        self.check(verifier, identifying=True)
        tests = audio if isinstance(audio, Embedded) else verifier.embed(audio, side=side, judge=True)
        answers = []
        for block in _blocks(iter(range(len(tests))), TESTS_AT_A_TIME):
            with transaction(self.path, "read") as database:
                found = self._search(database, verifier, tests[block])
                for row, (names, llrs, counts) in zip(block, found, strict=True):
                    everybody, stranger = open_set_probabilities(np.repeat(llrs, counts)[:, None], p_stranger)
                    probabilities, rest = everybody[starts_of(counts), 0], float(stranger[0])
                    order = np.argsort(-llrs, kind="stable")[:top]
                    candidates = [Candidate(names[at], float(llrs[at]), float(probabilities[at])) for at in order]
                    best = candidates[0]
                    cautions = _cautions(verifier, _members(database, [best.speaker], _layout(tests))[0], tests[[row]])
                    answer = (best.speaker, best.probability) if best.probability > min_probability else (None, rest)
                    answers.append(Identification(*answer, rest, candidates, cautions))
        return answers

    def check(self, verifier: Verifier, *, identifying: bool = False) -> None:
        """Refuse a model that does not suit this gallery, before any audio is read."""
        _require_vectors(verifier)
        if identifying and not verifier.calibration:
            raise InputError(
                "this model's scores are not calibrated likelihood ratios, so they give no probabilities. Calibrate it "
                "on a few people recorded like yours: ivkit adapt MODEL REFERENCE -o MODEL2. The gallery also works "
                "with MODEL2."
            )
        if identifying or self.path.exists():
            with transaction(self.path, "read" if identifying else "create") as database:
                self._check(database, verifier, None)

    def _check(self, database: sqlite3.Connection, verifier: Verifier, layout: dict[str, int] | None) -> bool:
        """Refuse vectors of another model. Returns whether the stored sketches are this model's."""
        if not (facts := database.execute("SELECT fingerprint, layout, sketcher FROM model").fetchone()):
            return False
        if facts[0] != verifier.fingerprint or (layout and facts[1] != json.dumps(layout)):
            raise InputError(
                f"{self.path} holds vectors of another model (fingerprint {facts[0]}; this one has "
                f"{verifier.fingerprint}) or release of ivkit. Use that model, or enrol the audio in a new gallery."
            )
        return facts[2] == sketcher(verifier.scorer)

    def _search(
        self, database: sqlite3.Connection, verifier: Verifier, tests: Embedded
    ) -> list[tuple[list[str], np.ndarray, np.ndarray]]:
        """For each test: the names that were scored, their LLRs, and how many people each one stands for."""
        layout, names, parts = _layout(tests), [], []
        current = self._check(database, verifier, layout)
        wanted = sketch(verifier.scorer, tests.vectors, np.ones(len(tests), np.intp))
        for block in _blocks(database.execute("SELECT name, sketch FROM speakers"), PEOPLE_AT_A_TIME):
            labels, blobs = zip(*block, strict=True)
            names += labels
            if current:
                parts.append(likeness(unpack(blobs, np.int8, wanted.shape[1]), wanted))
        if not names:
            raise InputError(f"{self.path}: nobody is enrolled in this gallery. Add people with `ivkit enroll`.")
        ranks = scored_ranks(len(names)) if current else np.arange(len(names))
        chosen = np.argsort(-np.hstack(parts))[:, ranks] if current else np.tile(ranks, (len(tests), 1))
        people, models = np.unique(chosen.ravel(), return_inverse=True)
        enrolled = verifier.enroll(*_members(database, [names[person] for person in people], layout))
        llrs = verifier.score(enrolled, tests, (models, np.arange(len(tests)).repeat(len(ranks))))
        counts = np.diff(ranks, append=len(names))
        rows = zip(chosen.tolist(), llrs.reshape(chosen.shape), strict=True)
        return [([names[person] for person in own], scores, counts) for own, scores in rows]


def clean_name(speaker: str) -> str:
    """A name as it is stored: without spaces around it, and with accents composed, however they were typed."""
    name = unicodedata.normalize("NFC", str(speaker)).strip()
    if not name or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise InputError(f"the speaker's name {name!a} is empty or is not one line of text. Give another.")
    return name


def _cautions(verifier: Verifier, known: Embedded, test: Embedded) -> list[str]:
    """What weakens the comparison of one test with the recordings of its best candidate."""
    cautions = [*verifier.cautions, *[ALREADY_ENROLLED] * _holds(known.vectors, test.vectors[0])]
    first = np.zeros(1, np.intp)
    support = (
        verifier.calibration.support(verifier.enroll(known), test, (first, first))[0] if verifier.calibration else 0
    )
    return cautions if support >= 0.95 else [*cautions, WEAKENED if support else NO_SUPPORT]


def _require_vectors(verifier: Verifier) -> None:
    if verifier.scorer.needs_recordings:
        raise InputError(
            "this model scores from the enrolment audio (GMM-UBM, or the rule pooled-session), and a gallery holds "
            "only vectors. Train one with plda.scorer=plda and another rule."
        )


def _layout(embedded: Embedded) -> dict[str, int]:
    return {"vector": embedded.vectors.shape[1]} | {name: part.shape[1] for name, part in embedded.measures.items()}


def _rows(database: sqlite3.Connection, name: str, layout: dict[str, int]) -> np.ndarray:
    blobs = [blob for (blob,) in database.execute("SELECT numbers FROM recordings WHERE speaker = ?", (name,))]
    return unpack(blobs, NUMBER, sum(layout.values()))


def _members(database: sqlite3.Connection, names: list[str], layout: dict[str, int]) -> tuple[Embedded, np.ndarray]:
    """These people's recordings, one person after another, and the number that each has."""
    people = [_rows(database, name, layout) for name in names]
    parts = columns(np.concatenate(people), layout)
    return Embedded(parts.pop("vector"), parts), np.array([len(rows) for rows in people])


def _holds(vectors: np.ndarray, vector: np.ndarray) -> bool:
    return bool((np.linalg.norm(vectors - vector, axis=1) <= SAME_RECORDING * np.linalg.norm(vector)).any())


def _blocks(items: Iterator, size: int) -> Iterator[list]:
    return iter(lambda: list(islice(items, size)), [])
