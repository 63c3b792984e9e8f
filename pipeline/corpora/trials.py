"""Trial lists for a table of utterances: made by pairing models with tests, or read from the corpus's own lists."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from ...errors import InputError
from ..formats.lists import read_groups
from ..formats.nist_names import respell
from ..formats.quoting import examples
from ..formats.trials import read_trials, trial_notes
from .corpus import Protocol
from .files import utterance_id, without_suffix
from .table import TRAINING_ROLES, adding_role, among, has_role, item_seed, keeping_roles, role_list


def models_by(table: pl.DataFrame, column: str) -> dict[str, list[str]]:
    """One model for each value of `column`, enrolled on the rows that have it."""
    groups = table.group_by(column).agg("id").sort(column)
    # A session named after its only utterance is an identifier already.
    return {name if name in ids else utterance_id(name): ids for name, ids in groups.iter_rows()}


def make_trials(
    table: pl.DataFrame,
    enroll: dict[str, list[str]],
    *,
    same_sex: bool = True,
    cross_session: bool = True,
    max_targets: int | None = None,
    max_nontargets: int | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """Each model against the rows of `table` with the role `test`, as `model`, `test`, `target`, sorted.

    A model never meets its own utterances, nor with `cross_session` any of their sessions. An unknown sex
    matches both. Each limit is shared equally among the models, each of which draws its own sample.
    """
    speaker, session = (table[name].rank("dense").to_numpy() for name in ("speaker", "session"))
    sex = table.select(pl.col("sex").replace_strict({"m": 1, "f": -1}, default=0)).to_series().to_numpy()
    row_of = {name: row for row, name in enumerate(table["id"])}
    tests = np.flatnonzero(table.with_columns(wanted=has_role("test"))["wanted"]).astype(np.uint32)
    test_speaker, test_session, test_sex = speaker[tests], session[tests], sex[tests]
    quotas = [
        len(tests) if limit is None else max(1, limit // max(1, len(enroll))) for limit in (max_nontargets, max_targets)
    ]

    models = sorted(enroll)
    chosen, labels = [np.empty(0, np.uint32)], [np.empty(0, bool)]
    for model in models:
        rows = [row_of[name] for name in enroll[model]]
        target = test_speaker == speaker[rows[0]]
        keep = ~np.isin(test_session, session[rows]) if cross_session else ~np.isin(tests, rows)
        if same_sex:
            keep &= test_sex * sex[rows[0]] >= 0
        for kind, quota in zip((~target, target), quotas, strict=True):
            if len(candidates := np.flatnonzero(keep & kind)) > quota:
                keep &= ~kind
                keep[np.random.default_rng(item_seed(seed, model)).choice(candidates, quota, replace=False)] = True
        chosen.append(tests[keep])
        labels.append(target[keep])
    # Polars would convert NumPy indices through several wider copies.
    model_index = pl.Series(np.repeat(np.arange(len(models), dtype=np.uint32), np.fromiter(map(len, chosen[1:]), int)))
    return pl.DataFrame(
        {
            "model": pl.Series(models, dtype=pl.String).gather(model_index),
            "test": table["id"].gather(pl.Series(np.concatenate(chosen))),
            "target": np.concatenate(labels),
        }
    )


def read_protocol(
    table: pl.DataFrame, trials_path: Path, enroll_path: Path | None
) -> tuple[pl.DataFrame, Protocol, list[str]]:
    """The table with the roles `enroll` and `test` as a corpus's own lists use it, their protocol, and notes on them.

    Without an enrolment list, a model is one utterance, or else a speaker with all the utterances that no trial tests.
    """
    trials, ids = read_trials(trials_path), set(table["id"])
    notes = trial_notes(trials)
    if "scored" in trials and (unscored := (~trials["scored"]).sum()):
        notes.append(f"{unscored:,} trials that the key marks as not to be scored were left out.")
        trials = trials.filter("scored")
    for column in ["test"] if enroll_path else ["model", "test"]:
        names = trials[column].cast(pl.String)
        trials = trials.with_columns(names.replace(_spellings(names.unique(), ids)))
    trials = trials.with_columns(pl.col("model").cast(pl.String))
    models = trials["model"].unique().sort().to_list()
    if enroll_path:
        enroll = read_groups(enroll_path)
        spellings = _spellings((name for names in enroll.values() for name in names), ids)
        enroll = {model: [spellings.get(name, name) for name in names] for model, names in enroll.items()}
        if unknown := [name for names in enroll.values() for name in names if name not in ids]:
            raise InputError(f"{enroll_path}: the corpus has no utterance {examples(unknown)}. Correct the list.")
    else:
        untested = table.filter(~among("id", trials["test"].unique()))
        enroll = dict(untested.group_by("speaker").agg("id").iter_rows()) | {m: [m] for m in models if m in ids}
    for column, known in (("model", enroll), ("test", ids)):
        if (missing := trials.filter(~among(column, known))).height:
            row = missing.row(0, named=True)
            where = enroll_path if column == "model" and enroll_path else "the corpus"
            raise InputError(
                f"{trials_path}:{row['line']}: the {column} '{row[column]}' is not in {where} "
                f"({missing.height:,} such trials). Add it, or remove those trials."
            )
    protocol = Protocol({model: sorted(enroll[model]) for model in models}, trials.drop("line").sort("model", "test"))
    if "target" not in trials.columns:
        speaker_of = dict(table.select("id", "speaker").iter_rows())
        model_speaker = pl.col("model").replace_strict({model: speaker_of[enroll[model][0]] for model in models})
        protocol.trials = protocol.trials.with_columns(
            target=model_speaker == pl.col("test").replace_strict(speaker_of)
        )
    if protocol.trials["target"].n_unique() < 2:
        kind = "non-target" if protocol.trials["target"].any() else "target"
        raise InputError(f"{trials_path} has no {kind} trials. An evaluation needs both kinds.")
    return with_protocol_roles(table, protocol), protocol, notes


def _spellings(names: Iterable[str], ids: set[str]) -> dict[str, str]:
    """The corpus's identifier for each name that a list spells otherwise: NIST's sides, or another format's suffix."""
    names = set(names)
    if not (absent := names - ids):
        return {}
    stems = Counter(map(without_suffix, ids))
    by_stem = {stem: name for name in ids if stems[stem := without_suffix(name)] == 1}
    converted = {name: by_stem[stem] for name in absent if (stem := without_suffix(name)) != name and stem in by_stem}
    return converted | respell(names, ids)


def with_protocol_roles(table: pl.DataFrame, protocol: Protocol) -> pl.DataFrame:
    """Give the roles `enroll` and `test` to exactly the rows that `protocol` uses so."""
    return (
        table.with_columns(keeping_roles(*TRAINING_ROLES))
        .with_columns(roles=adding_role("enroll", among("id", protocol.enrollments()["id"])))
        .with_columns(roles=adding_role("test", among("id", protocol.trials["test"].unique())))
    )


def train_on_the_rest(table: pl.DataFrame) -> pl.DataFrame:
    """Give the training roles to every speaker who is neither enrolled nor tested."""
    evaluated = has_role("enroll", "test").any().over("speaker")
    return table.with_columns(roles=pl.when(evaluated).then("roles").otherwise(role_list(*TRAINING_ROLES)))
