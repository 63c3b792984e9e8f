"""The table of utterances as a CSV or TSV file."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ...errors import InputError
from ..formats.quoting import examples, quoted
from ..formats.sheets import read_sheet, write_sheet
from .corpus import Corpus, Protocol
from .files import utterance_id
from .manifest_cells import parse_cells, refuse
from .table import SCHEMA, SEXES, TRAINING_ROLES, has_role, make_table, with_role
from .trials import make_trials, models_by, train_on_the_rest

OTHER_NAMES = (
    {name: name for name in SCHEMA}
    | {"role": "roles", "gender": "sex", "session_id": "session", "utterance_id": "id", "speaker_id": "speaker"}
    | {"client_id": "speaker"}  # Common Voice.
    | {f"{word}{unit}": "start" for word in ("start", "begin") for unit in ("", "_time", "_s", "_(s)", "_seconds")}
    | {f"{word}{unit}": "end" for word in ("end", "stop") for unit in ("", "_time", "_s", "_(s)", "_seconds")}
)
# Other headings that may say which part of the file a row means. To pass over one would change the audio.
_TIME_HEADING = re.compile(
    r"(^|[\W_])(t?(start|begin|end|stop)(time)?|onset|offset|finish|from|to|until|t[012]|tmin|tmax)($|[\W_])"
)
MAX_TRIALS = 40_000_000  # Of each kind.
MAX_PAIRED_TRIALS = 2_000_000  # Where rows with both roles would pair everything with everything.


def read_manifest(path: Path, allow_commands: bool) -> Corpus:
    """Only `path` and `speaker` are required. Rows with the roles `enroll` and `test` give a protocol."""
    return corpus_of(*_read(path, allow_commands, ["path", "speaker"]), path, "manifest")


def list_manifest(path: Path, allow_commands: bool, required: Sequence[str]) -> tuple[pl.DataFrame, list[str]]:
    """The table alone, and notes on the columns that are not used."""
    table, notes = _read(path, allow_commands, required)
    return table.drop("line"), notes


def table_of(
    sheet: pl.DataFrame, path: Path, base: Path, required: Sequence[str], allow_commands: bool
) -> pl.DataFrame:
    """The table of a sheet of text cells and `line` numbers. Relative paths start at `base`."""
    sheet = parse_cells(sheet, path, base, required, allow_commands)
    sheet = sheet.with_columns(pl.col("id", "source").str.replace_all(r"\s", "%20"))  # Lists split at white space.
    sheet = sheet.with_columns(id=pl.coalesce("id", _default_ids(sheet, base)))
    refuse(sheet, path, ~pl.col("id").is_first_distinct(), "id", "is repeated. List each utterance once")
    return make_table(sheet)


def corpus_of(table: pl.DataFrame, notes: list[str], path: Path, kind: str) -> Corpus:
    """The corpus of what `table_of` gave, with the protocol that its roles give."""
    # A manifest that we wrote names each session-less utterance's session after it.
    has_sessions = bool((table["session"] != table["id"]).any())
    corpus = Corpus(table, None, notes, kind, has_sessions)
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


def _read(path: Path, allow_commands: bool, required: Sequence[str]) -> tuple[pl.DataFrame, list[str]]:
    sheet, base, notes = read_sheet(path, required, OTHER_NAMES), path.parent, []
    if "up_votes" in sheet and "speaker" in sheet:  # Common Voice, whose speakers may change their profiles.
        base = base / "clips" if (base / "clips").is_dir() and "/" not in (sheet["path"][0] or "") else base
        if "sex" in sheet:
            sex = pl.col("sex").str.to_lowercase().replace_strict(SEXES, default=None, return_dtype=pl.String)
            sheet = sheet.with_columns(pl.when(sex.drop_nulls().n_unique().over("speaker") == 1).then(sex))
    _refuse_unknown_times(sheet, path)
    table = table_of(sheet, path, base, required, allow_commands)
    used = {*SCHEMA, "line", *(["model"] if with_role(table, "enroll").height else [])}
    if unused := [name for name in table.columns if name not in used]:
        notes.append(f"These columns of the manifest are not used: {', '.join(map(quoted, unused))}.")
    for name in ("speaker", "session"):
        labels = table.select(name, "id").filter(pl.col(name) != pl.col("id")).select(name).unique().sort(name)
        alike = labels.filter(pl.col(name).str.normalize("NFKC").str.to_lowercase().is_duplicated())[name]
        if len(alike):
            notes.append(
                f"These {name}s differ only in letter case or width, and count as different: {examples(alike)}."
            )
    return table, notes


def _refuse_unknown_times(sheet: pl.DataFrame, path: Path) -> None:
    if "start" in sheet and ("end" in sheet or "duration" in sheet):
        return
    for name in sheet.columns:
        if name not in SCHEMA and _TIME_HEADING.search(name) and sheet[name].str.contains(r"^\d[\d.,:]*$").mean() == 1:
            raise InputError(
                f"{path}: the column {quoted(name)} looks like a time within the file, and would not be used. Name "
                "such columns start and end, in seconds. If it is something else, give it another name."
            )


def _default_ids(sheet: pl.DataFrame, base: Path) -> pl.Series:
    """The file's path from the manifest, then its side and stretch."""
    names = [
        utterance_id(location.removeprefix(f"{base}{os.sep}").replace(os.sep, "/"))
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
    paired = table.filter(has_role("enroll"), has_role("test")).height > 0
    limit = MAX_PAIRED_TRIALS if paired else MAX_TRIALS
    for cross_session, same_sex in ((True, True), (True, False), (False, True), (False, False)):
        trials = make_trials(
            table, enroll, cross_session=cross_session, same_sex=same_sex, max_targets=limit, max_nontargets=limit
        )
        if trials["target"].n_unique() == 2:
            if (pairs := len(enroll) * with_role(table, "test").height) > limit:
                corpus.notes.append(
                    f"The roles give up to {pairs:,} pairs, of which {trials.height:,} are tried: "
                    f"each kind of trial is sampled past {limit:,}."
                )
            return Protocol({model: enroll[model] for model in trials["model"].unique().sort()}, trials)
    raise InputError(
        f"{path}: the roles give no target trials or no non-target trials. Give the role test to other utterances "
        "of an enrolled speaker, and to those of a second speaker."
    )
