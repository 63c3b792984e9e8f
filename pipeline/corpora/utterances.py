"""The utterances in whatever a user points at, for work that needs neither speakers nor a protocol."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from ...errors import InputError
from ..formats.lists import read_list
from ..formats.quoting import examples
from .files import utterance_id
from .kaldi import LISTS, is_kaldi, list_kaldi
from .layouts import read_own
from .librispeech import SUBSETS, is_librispeech, list_librispeech
from .locations import absolute, exists, is_frames, require_files
from .manifest import list_manifest
from .table import SCHEMA
from .tree import find_tree_files
from .voxceleb import TRIAL_LISTS, has_voxceleb_lists, list_voxceleb

Listed = tuple[pl.DataFrame, list[str]]


def read_utterances(paths: Iterable[str | Path], *, side: int | None = None, allow_commands: bool = False) -> Listed:
    """A table of the utterances in `paths`, in their order, and notes that count what was passed over.

    Each path is a corpus that `read_corpus` takes, any folder of audio, a text file with one path on each line, or
    one recording. A corpus keeps its identifiers. A file is named by its path as given, or by its path within the
    folder if one folder is all that is given. `speaker` may be null. `side` is the channel where no list names one.
    """
    paths = [Path(path).expanduser() for path in paths]
    frames, notes = [pl.DataFrame(schema=SCHEMA)], []
    for path in paths:
        frame, found = _list(path, len(paths) == 1, allow_commands)
        frames.append(frame)
        notes += found
    table = pl.concat(frames, how="diagonal_relaxed").with_columns(pl.col("roles").fill_null([]))
    table = table.unique(["id", "path", "side", "start", "end"], keep="first", maintain_order=True)
    if len(repeated := table["id"].filter(table["id"].is_duplicated()).unique(maintain_order=True)):
        raise InputError(f"different utterances share the identifiers {examples(repeated)}. Give one corpus at a time.")
    if side is not None:
        frames = pl.Series([is_frames(location) for location in table["path"]], dtype=pl.Boolean)
        table = table.with_columns(side=pl.coalesce("side", pl.when(~frames).then(side)))
    return table, notes


def _list(path: Path, alone: bool, allow_commands: bool) -> Listed:
    whole = path.absolute()
    if path.exists() and (corpus := read_own(whole)):
        return corpus.utterances, corpus.notes
    if path.is_dir():
        return _list_folder(path, alone, allow_commands)
    suffix = path.suffix.lower()
    if path.name in LISTS or suffix == ".scp":
        return list_kaldi(whole, allow_commands)
    if path.name in TRIAL_LISTS:
        return list_voxceleb(whole.parent)
    if suffix in (".csv", ".tsv"):
        return list_manifest(whole.parent.resolve() / path.name, allow_commands, ["path"])
    if suffix in (".txt", ".lst", ".list"):
        return _list_lines(whole, allow_commands)
    return _named({path: whole}), []


def _list_folder(path: Path, alone: bool, allow_commands: bool) -> Listed:
    root = path.resolve()
    if is_kaldi(root):
        return list_kaldi(root, allow_commands)
    if is_librispeech(root):
        return list_librispeech(root, [subset for subset in SUBSETS if (root / subset).is_dir()])
    if has_voxceleb_lists(root):
        return list_voxceleb(root)
    listing = find_tree_files(root)
    if not listing.files:
        raise InputError(" ".join([f"{path} holds no audio files.", *listing.notes()]))
    named = {Path(*parts) if alone else Path(path, *parts): Path(root, *parts) for parts in listing.files}
    return _named(named), listing.notes()


def _list_lines(path: Path, allow_commands: bool) -> Listed:
    lines = [fields[0] for _, fields in read_list(path, 1, 1, rest_of_line=True).rows]
    base = next((base for base in (path.parent, Path.cwd()) if any(exists(absolute(x, base)) for x in lines[:9])), None)
    if base is None and "path" in lines[0].lower():
        return list_manifest(path, allow_commands, ["path"])
    files = {line: absolute(line, base or path.parent) for line in lines}
    require_files(files.values(), path, "Give one path on each line, from the list's folder or the current one.")
    return _named(files), []


def _named(files: dict[Path, Path] | dict[str, str]) -> pl.DataFrame:
    try:
        return pl.DataFrame({"id": list(map(utterance_id, files)), "path": list(map(str, files.values()))})
    except UnicodeError:
        raise InputError(f"{next(iter(files))!a}: the name is not UTF-8 text. Rename it.") from None
