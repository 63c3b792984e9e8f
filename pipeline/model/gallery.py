"""People known by their voices, and the answer to "which of them is this?"."""

import sqlite3
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...evaluation import open_set_probabilities
from ...plda.enrollment import starts_of
from ..formats.quoting import examples
from . import gallery_rows as rows
from .copies import distinct
from .embedded import Embedded
from .finding import Assessment, support_cautions
from .gallery_file import sweep, transaction
from .shortlist import likeness, scored_ranks, sketch
from .supplied import Audio
from .verifier import Verifier

TESTS_AT_A_TIME = 32
ALREADY_ENROLLED = (
    "This very recording is enrolled as {!r}. It says nothing about its own speaker, so only that person's other "
    "recordings count."
)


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
            blocks = rows.read_people(database)
            return dict(sorted(pair for names, sizes, _ in blocks for pair in zip(names, sizes, strict=True)))

    def enroll(self, verifier: Verifier, speaker: str, audio: Sequence[Audio], *, side: int | None = None) -> int:
        """Add a speaker, or more recordings of one. Returns how many of the recordings were new."""
        name = clean_name(speaker)
        self.check(verifier)
        return self.add(verifier, [name] * len(audio), verifier.embed(audio, side=side))[name]

    def add(self, verifier: Verifier, speakers: Sequence[str], embedded: Embedded) -> dict[str, int]:
        """Enrol what `verifier.embed` gave, with a name for each recording. Returns each name's count of new ones."""
        if len(speakers) != len(embedded):
            raise InputError(f"there are {len(speakers)} names for {len(embedded)} recordings. Give one for each.")
        _require_vectors(verifier)
        _require_measures(embedded)
        places: dict[str, list[int]] = {}
        for place, speaker in enumerate(speakers):
            places.setdefault(clean_name(speaker), []).append(place)
        added, names = dict.fromkeys(places, 0), []
        with transaction(self.path, "create") as database:
            layout, current = self._check(database, verifier, rows.layout_of(embedded))
            for name, own in places.items():
                known, _ = rows.read_members(database, [name], layout)
                both = Embedded.concat([known, embedded[own]])
                kept = distinct(both)
                added[name] = max(0, len(kept) - len(distinct(known)))
                if kept != list(range(len(known))):  # A longer copy takes the place of the enrolled one.
                    database.execute("DELETE FROM recordings WHERE speaker = ?", (name,))
                    for row in kept:
                        rows.insert_recording(database, name, both, row)
                    names.append(name)
            if not current:  # The first enrolment, or the first with another back end for the same vectors.
                names = [name for (name,) in database.execute("SELECT DISTINCT speaker FROM recordings")]
                rows.write_maker(database, rows.Maker(verifier.fingerprint, layout, verifier.scorer.directions_digest))
            for block in _blocks(iter(names), rows.PEOPLE_AT_A_TIME):
                members, sizes = rows.read_members(database, block, layout)
                rows.write_people(database, block, sketch(verifier.scorer, members.vectors, sizes), sizes)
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
        tests = audio if isinstance(audio, Embedded) else verifier.embed(audio, side=side)
        _require_measures(tests)
        answers = []
        for block in _blocks(iter(range(len(tests))), TESTS_AT_A_TIME):
            with transaction(self.path, "read") as database:
                found = self._search(database, verifier, tests[block])
            answers += [each.answer(p_stranger, min_probability, top, verifier.cautions) for each in found]
        return answers

    def check(self, verifier: Verifier, *, identifying: bool = False) -> None:
        """Refuse a model that does not suit this gallery, before any audio is read."""
        _require_vectors(verifier)
        if identifying and not verifier.calibrated:
            raise InputError(
                "this model's scores are not calibrated likelihood ratios, so they give no probabilities. Calibrate it "
                "on a few people recorded like yours: ivkit adapt MODEL REFERENCE -o MODEL2. The gallery also works "
                "with MODEL2."
            )
        if identifying or self.path.exists():
            with transaction(self.path, "read" if identifying else "create") as database:
                self._check(database, verifier, {})

    def _check(self, database: sqlite3.Connection, verifier: Verifier, layout: rows.Layout) -> tuple[rows.Layout, bool]:
        """Refuse vectors of another model. Returns the file's layout, and whether its sketches are this model's.

        A gallery keeps the layout of its first enrolment, and so does without the measures that later releases added.
        """
        if not (maker := rows.read_maker(database)):
            return layout, False
        if maker.fingerprint != verifier.fingerprint or (layout and not maker.layout.items() <= layout.items()):
            raise InputError(
                f"{self.path} holds vectors of another model (fingerprint {maker.fingerprint}; this one has "
                f"{verifier.fingerprint}) or release of ivkit. Use that model, or enrol the audio in a new gallery."
            )
        return maker.layout, maker.sketcher == verifier.scorer.directions_digest

    def _search(self, database: sqlite3.Connection, verifier: Verifier, tests: Embedded) -> list[_Scored]:
        """The people that were scored for each test."""
        layout, current = self._check(database, verifier, rows.layout_of(tests))
        names, sizes, sketches = [], [], []
        for block in rows.read_people(database):
            names += block[0]
            sizes += block[1]
            sketches.append(block[2])
        if not names:
            raise InputError(f"{self.path}: nobody is enrolled in this gallery. Add people with `ivkit enroll`.")
        ranks = scored_ranks(len(names)) if current else np.arange(len(names))
        chosen = np.tile(ranks, (len(tests), 1))
        if current:
            wanted = sketch(verifier.scorer, tests.vectors, np.ones(len(tests), np.intp))
            chosen = np.argsort(-np.hstack([likeness(block, wanted) for block in sketches]))[:, ranks]
        people, models = np.unique(chosen.ravel(), return_inverse=True)
        members, counts = rows.read_members(database, [names[person] for person in people], layout)
        if counts.tolist() != [sizes[person] for person in people]:
            raise sqlite3.DatabaseError("some recordings are missing from it")
        if current:  # Format version 1 has no checksums, so only this shows damage there.
            changes = sketch(verifier.scorer, members.vectors, counts) - np.vstack(sketches)[people].astype(int)
            if np.abs(changes).max() > 1:
                raise sqlite3.DatabaseError("a vector is not what was stored")
        pairs = models, np.arange(len(tests)).repeat(len(ranks))
        found = (part.reshape(chosen.shape) for part in verifier.assess(verifier.enroll(members, counts), tests, pairs))
        return [
            _Scored([names[person] for person in own], np.diff(ranks, append=len(names)), Assessment(*parts))
            for own, *parts in zip(chosen.tolist(), *found, strict=True)
        ]


class _Scored(NamedTuple):
    """The people that one test was compared with, how many each one stands for, and what was found."""

    names: list[str]
    counts: np.ndarray
    found: Assessment

    def answer(self, p_stranger: float, min_probability: float, top: int, cautions: Sequence[str]) -> Identification:
        llrs, support, copied = self.found
        everybody, stranger = open_set_probabilities(np.repeat(llrs, self.counts)[:, None], p_stranger)
        probabilities, rest = everybody[starts_of(self.counts), 0], float(stranger[0])
        order = np.argsort(-llrs, kind="stable")[:top]
        candidates = [Candidate(self.names[at], float(llrs[at]), float(probabilities[at])) for at in order]
        cautions = [*cautions, *(ALREADY_ENROLLED.format(self.names[at]) for at in np.flatnonzero(copied))]
        if support[order[0]] or not copied[order[0]]:
            cautions += support_cautions(float(support[order[0]]))
        if support[order[0]] and candidates[0].probability > min_probability:
            return Identification(candidates[0].speaker, candidates[0].probability, rest, candidates, cautions)
        return Identification(None, rest, rest, candidates, cautions)


def clean_name(speaker: str) -> str:
    """A name as it is stored: without spaces around it, and with accents composed, however they were typed."""
    name = unicodedata.normalize("NFC", str(speaker)).strip()
    if not name or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise InputError(f"the speaker's name {name!a} is empty or is not one line of text. Give another.")
    return name


def _require_vectors(verifier: Verifier) -> None:
    if verifier.scorer.needs_recordings:
        raise InputError(
            "this model scores from the enrolment audio (GMM-UBM, or the rule pooled-session), and a gallery holds "
            "only vectors. Train one with plda.scorer=plda and another rule."
        )


def _require_measures(embedded: Embedded) -> None:
    if not embedded.measures:
        raise InputError("these vectors lack their quality measures, so they give no probabilities. Use `embed`.")


def _blocks(items: Iterator, size: int) -> Iterator[list]:
    return iter(lambda: list(islice(items, size)), [])
