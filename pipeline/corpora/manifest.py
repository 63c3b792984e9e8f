"""The table of utterances as a CSV or TSV file."""

from pathlib import Path

import polars as pl

from ...errors import InputError
from ..formats.sheets import read_sheet, write_sheet
from .corpus import Corpus, Protocol
from .files import utterance_id
from .manifest_cells import parse_cells, refuse
from .table import SCHEMA, TRAINING_ROLES, has_role, make_table, with_role
from .trials import make_trials, models_by, train_on_the_rest

OTHER_NAMES = {"role": "roles", "gender": "sex", "session_id": "session", "utterance_id": "id"}
MAX_NONTARGETS = 40_000_000


def read_manifest(path: Path, allow_commands: bool) -> Corpus:
    """Only `path` and `speaker` are required. Rows with the roles `enroll` and `test` give a protocol."""
    sheet = read_sheet(path, ["path", "speaker"])
    for heading in sheet.columns:
        name = heading.replace(" ", "_")
        name = OTHER_NAMES.get(name, name)
        if name in SCHEMA and name not in sheet:
            sheet = sheet.rename({heading: name})
    sheet = parse_cells(sheet, path, allow_commands)
    sheet = sheet.with_columns(pl.col("id", "source").str.replace_all(r"\s", "%20"))  # Lists split at white space.
    sheet = sheet.with_columns(id=pl.coalesce("id", _default_ids(sheet, path)))
    refuse(sheet, path, ~pl.col("id").is_first_distinct(), "id", "is repeated. List each utterance once")
    table = make_table(sheet)
    # A manifest that we wrote names each session-less utterance's session after it.
    has_sessions = bool((table["session"] != table["id"]).any())
    corpus = Corpus(table, None, [], "manifest", has_sessions)
    if with_role(table, "enroll").height and with_role(table, "test").height:
        corpus.protocol = _protocol_from_roles(corpus, path)
        if with_role(table, *TRAINING_ROLES).is_empty():
            table = train_on_the_rest(table)
        if unused := (table["roles"].list.len() == 0).sum():
            corpus.notes.append(f"{unused:,} rows of the manifest have no role and are not used.")
    corpus.utterances = table.drop("line")
    return corpus


def write_manifest(path: Path, table: pl.DataFrame) -> None:
    """Write `table`, less its empty columns, so that `read_corpus` gives it back."""
    sheet = table.with_columns(pl.col("roles").list.join(" "))
    write_sheet(path, sheet.select(column.cast(pl.String) for column in sheet if column.count() or sheet.is_empty()))


def _default_ids(sheet: pl.DataFrame, path: Path) -> pl.Series:
    """The file's path from the manifest, then its side and stretch."""
    names = [
        utterance_id(location.removeprefix(f"{path.parent}/"))
        + ("" if side is None else f"#{side}")
        + ("" if start is None and end is None else f"@{start or 0:.10g}-{'end' if end is None else f'{end:.10g}'}")
        for location, side, start, end in sheet["path", "side", "start", "end"].iter_rows()
    ]
    return pl.Series(names, dtype=pl.String)


def _protocol_from_roles(corpus: Corpus, path: Path) -> Protocol:
    """One model for each speaker, or for each value of a `model` column, against every test row."""
    table = corpus.utterances
    given = pl.col("model") if "model" in table else pl.lit(None, pl.String)
    # Rows that are tested too enroll their session, as in a made protocol: a speaker's model would leave no target.
    default = pl.when(has_role("test")).then("session").otherwise("speaker")
    enrolled = table.filter(has_role("enroll")).with_columns(model=pl.coalesce(given, default))
    mixed = pl.col("speaker") != pl.col("speaker").first().over("model")
    refuse(enrolled, path, mixed, "model", "enrolls more than one speaker. Give each speaker's models their own names")
    enroll = models_by(enrolled, "model")
    for cross_session, same_sex in ((True, True), (True, False), (False, True), (False, False)):
        trials = make_trials(
            table, enroll, cross_session=cross_session, same_sex=same_sex, max_nontargets=MAX_NONTARGETS
        )
        if trials["target"].n_unique() == 2:
            if len(enroll) * with_role(table, "test").height > MAX_NONTARGETS:
                corpus.notes.append(f"Non-target trials are limited to a sample of {MAX_NONTARGETS:,}.")
            return Protocol({model: enroll[model] for model in trials["model"].unique().sort()}, trials)
    raise InputError(
        f"{path}: the roles give no target trials or no non-target trials. Give the role test to other utterances "
        "of an enrolled speaker, and to those of a second speaker."
    )
