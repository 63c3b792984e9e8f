"""A corpus: its utterances, its protocol, and what a reader of the results should know about them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import polars as pl

from ...errors import InputError
from ..formats.quoting import examples
from .table import among, has_role


@dataclass
class Protocol:
    """`enroll` maps each model to its utterances; `trials` has `model`, `test`, `target` and any conditions."""

    enroll: dict[str, list[str]]
    trials: pl.DataFrame

    def enrollments(self) -> pl.DataFrame:
        """`enroll` as rows of `model` and `id`."""
        pairs = [(model, name) for model, names in self.enroll.items() for name in names]
        return pl.DataFrame(pairs, schema={"model": pl.String, "id": pl.String}, orient="row")


@dataclass
class Corpus:
    """`kind` is "librispeech", "kaldi", "voxceleb", "tree", "manifest" or the name of a recipe's own reader.

    `notes` belong in the report.
    """

    utterances: pl.DataFrame
    protocol: Protocol | None
    notes: list[str]
    kind: str
    has_sessions: bool


def without_training_copies(table: pl.DataFrame) -> pl.DataFrame:
    """The rows that a user misses if they are skipped: not those that were derived from others only to train on."""
    return table.filter(~among("source", table["id"]).fill_null(False) | has_role("enroll", "test"))


def drop_utterances(corpus: Corpus, ids: Iterable[str]) -> Corpus:
    """The corpus without the utterances `ids`, their derived copies, and the models and trials that need them."""
    ids = set(ids)
    unwanted = among("id", ids) | among("source", ids).fill_null(False)
    remaining, counted = corpus.utterances.filter(~unwanted), without_training_copies(corpus.utterances)
    if (named := counted.filter(unwanted)["id"]).is_empty():
        return replace(corpus, utterances=remaining)
    note = f"Skipped {len(named):,} of {counted.height:,} utterances ({examples(named)})"
    protocol = corpus.protocol
    if protocol:
        dropped = corpus.utterances.filter(unwanted)["id"]
        gone = set(dropped)
        enroll = {model: kept for model, names in protocol.enroll.items() if (kept := _without(names, gone))}
        trials = protocol.trials.filter(among("model", enroll), ~among("test", dropped))
        models, lost = len(protocol.enroll) - len(enroll), protocol.trials.height - trials.height
        note += f", and with them {models:,} models and {lost:,} trials"
        if trials["target"].n_unique() < 2:
            raise InputError(f"{note}. That leaves no target or no non-target trial: mend those files.")
        protocol = Protocol(enroll, trials)
    return replace(corpus, utterances=remaining, protocol=protocol, notes=[*corpus.notes, f"{note}."])


def _without(names: list[str], gone: set[str]) -> list[str]:
    return [name for name in names if name not in gone]
