"""Making sure that a reference population is what it says: each recording once, and each person under one name."""

import numpy as np
import polars as pl

from ...evaluation import link_speakers
from ..formats.quoting import examples
from ..model.copies import distinct, find_copies
from ..model.embedded import Embedded
from ..model.verifier import Verifier

RECORDINGS, PER_NAME = 600, (3, 6)
"""About how many recordings are compared with each other, and the fewest and most of one name."""

LEAST_RATIO = 30
WAY_TO_ONESELF = 0.6
"""Two names of one voice score at least this far along the way from strangers' scores to a person's own."""

REPEATED = "{} repeated reference recordings were left out."
ONE_PERSON = "Some names share a recording or seem to share a voice, and count as one person: {}. Check their labels."


def sort_out(model: Verifier, table: pl.DataFrame, embedded: Embedded) -> tuple[pl.DataFrame, np.ndarray, list[str]]:
    """The rows that are no repeats, with one name for each person; their places; and what to say about it.

    A repeat would make a perfect trial of the same speaker, and a second name a perfect one of different speakers.
    """
    names, codes = np.unique(table["speaker"].to_numpy(), return_inverse=True)
    shared = codes[find_copies(embedded)]
    alike = _one_voice(model, table, embedded, codes)
    person = link_speakers(len(names), *np.vstack([shared, alike]).T)
    kept = []
    for each in np.unique(person):
        rows = np.flatnonzero(person[codes] == each)
        kept += rows[distinct(embedded[rows])].tolist()
    places, notes = np.array(sorted(kept)), []
    if len(places) < table.height:
        notes.append(REPEATED.format(table.height - len(places)))
    if several := [" = ".join(names[person == each]) for each in np.flatnonzero(np.bincount(person) > 1)]:
        notes.append(ONE_PERSON.format(examples(several)))
    first_name = names[np.unique(person, return_index=True)[1]][person[codes]]
    return table.with_columns(speaker=pl.Series(first_name.tolist()))[places], places, notes


def _one_voice(model: Verifier, table: pl.DataFrame, embedded: Embedded, codes: np.ndarray) -> np.ndarray:
    """(count, 2): the codes of names that are more alike than any two strangers among so many could be."""
    turn, count = pl.int_range(pl.len()), int(codes.max()) + 1
    rows = table.with_row_index("row").sort(turn.over("session"), "id")
    rows = rows.filter(turn.over("speaker") < np.clip(RECORDINGS // count, *PER_NAME))["row"].to_numpy()
    sample = embedded[rows]
    enrolled, (first, second) = model.enroll(sample, [1] * len(rows)), np.nonzero(~np.eye(len(rows), dtype=bool))
    low, high = np.sort([codes[rows][first], codes[rows][second]], axis=0)

    def by_names(values: np.ndarray) -> np.ndarray:
        """The mean for each two names, above the diagonal, and for each name on it; else NaN."""
        sums, sizes = (np.bincount(low * count + high, each, count * count) for each in (values, None))
        return np.divide(sums, sizes, out=np.full(count * count, np.nan), where=sizes > 0).reshape(count, count)

    scores, pairs = model.scorer.score(enrolled, sample, (first, second)), np.triu_indices(count, 1)
    means = by_names(scores)
    if not len(pairs[0]) or np.isnan(means.diagonal()).all():
        return np.empty((0, 2), int)
    usual, own = np.median(means[pairs]), np.nanmedian(means.diagonal())
    spread = (np.quantile(means[pairs], 0.84) - np.quantile(means[pairs], 0.16)) / 2
    by_chance = (np.sqrt(2 * np.log(len(pairs[0]) + 1)) + 0.8) * spread  # The highest of so many draws is seldom there.
    alike = means[pairs] > usual + max(by_chance, WAY_TO_ONESELF * (own - usual))
    if calibration := model.guarded:  # It also sees through a population that is mostly one person.
        llrs = by_names(calibration.llrs(scores, model.scorer, enrolled, sample, (first, second))[0])
        alike |= llrs[pairs] > np.log(max(LEAST_RATIO, len(pairs[0]) / 3))
    return np.column_stack(pairs)[alike]
