"""The table of utterances that every reader produces: a polars frame, sorted by `id`."""

from collections.abc import Iterable, Sequence

import polars as pl
import xxhash

from ...errors import InputError
from ..formats.quoting import examples

TRAINING_ROLES = ("ubm", "extractor", "plda", "calibration", "cohort")
ROLES = (*TRAINING_ROLES, "enroll", "test")
SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "path": pl.String(),
        "side": pl.Int64(),
        "start": pl.Float64(),
        "end": pl.Float64(),
        "speaker": pl.String(),
        "session": pl.String(),
        "sex": pl.String(),
        "recording": pl.String(),
        "channel_type": pl.String(),
        "condition": pl.String(),
        "source": pl.String(),
        "transform": pl.String(),
        "parts": pl.String(),
        "subset": pl.String(),
        "reference": pl.String(),
        "kaldi_vad": pl.String(),
        "roles": pl.List(pl.String()),
    }
)
SEXES: dict[str, str | None] = {
    **dict.fromkeys(("m", "male", "man", "male_masculine"), "m"),
    **dict.fromkeys(("f", "female", "woman", "female_feminine"), "f"),
    **dict.fromkeys(("u", "x", "o", "unknown", "other", "non-binary", "na", "n/a", "-", "?")),
    **dict.fromkeys(("intersex", "transgender", "do_not_wish_to_say")),  # Common Voice.
}


def make_table(frame: pl.DataFrame) -> pl.DataFrame:
    """Complete a frame with at least `id`, `path` and `speaker` to the full table. Other columns are kept.

    Rows without a session share one when they come from the same recording or file, and else get their own.
    """
    table = frame.with_columns(
        (pl.col(name) if name in frame.columns else pl.lit(None)).cast(kind).alias(name)
        for name, kind in SCHEMA.items()
    ).select(*SCHEMA, pl.exclude(*SCHEMA))
    own_session = pl.col("id").min().over("speaker", pl.coalesce("recording", "path"))
    # Labels such as "1" or "monday" recur between speakers.
    recurs = (pl.col("speaker").n_unique().over("session") > 1) & pl.col("session").is_not_null()
    named = pl.when(recurs.any()).then(pl.col("speaker") + "/" + pl.col("session")).otherwise("session")
    return concat(table.with_columns(pl.coalesce(named, own_session).alias("session"), pl.col("roles").fill_null([])))


def concat(*tables: pl.DataFrame) -> pl.DataFrame:
    """All rows of the tables, sorted by `id`, which must not repeat."""
    table = pl.concat(tables, how="diagonal_relaxed").sort("id")
    repeated = table["id"].filter(table["id"].is_duplicated()).unique(maintain_order=True)
    if len(repeated):
        raise InputError(f"utterance identifiers are repeated: {examples(repeated)}. Give each utterance its own.")
    return table


def has_role(*roles: str) -> pl.Expr:
    """True for the rows with any of `roles`."""
    return pl.any_horizontal(pl.lit(False), *(pl.col("roles").list.contains(role) for role in _checked(roles)))


def role_list(*roles: str) -> pl.Expr:
    """A `roles` column that holds `roles` in every row."""
    return pl.lit(_checked(roles), dtype=SCHEMA["roles"]).alias("roles")


def adding_role(role: str, where: pl.Expr) -> pl.Expr:
    """The `roles` column, with `role` added `where` it is missing."""
    return pl.when(where & ~has_role(role)).then(pl.concat_list("roles", pl.lit(role))).otherwise("roles")


def keeping_roles(*roles: str) -> pl.Expr:
    """The `roles` column, without any but `roles`."""
    return pl.col("roles").list.eval(pl.element().filter(pl.element().is_in(roles)))


def with_role(table: pl.DataFrame, *roles: str) -> pl.DataFrame:
    """The rows with any of `roles`."""
    return table.filter(has_role(*roles))


def assign_roles(table: pl.DataFrame, *roles: str) -> pl.DataFrame:
    """The same rows, with exactly `roles`."""
    return table.with_columns(role_list(*roles))


def among(column: str, values: Iterable[str]) -> pl.Expr:
    """True where a text column holds one of `values`."""
    series = values if isinstance(values, pl.Series) else pl.Series(list(values), dtype=pl.String)
    return pl.col(column).is_in(series.implode())


def item_seed(*keys: object) -> int:
    """A seed that depends on `keys` alone: not on the order of rows, the other rows or the process."""
    return xxhash.xxh32_intdigest("\0".join(map(str, keys)).encode())


def item_seeds(names: Iterable[str], *keys: object) -> pl.Series:
    """`item_seed(*keys, name)` for each of `names`: lots to sort them by."""
    return pl.Series([item_seed(*keys, name) for name in names], dtype=pl.Int64)


def _checked(roles: Sequence[str]) -> list[str]:
    if unknown := [role for role in roles if role not in ROLES]:
        raise InputError(f"unknown role {examples(unknown)}. The roles are {', '.join(ROLES)}.")
    return list(roles)
