"""A `speaker/[session/]file` tree of audio, or of frame features in `.npy` files."""

from pathlib import Path

import polars as pl

from ... import features
from ..formats.quoting import examples
from .corpus import Corpus
from .files import find_files, utterance_id
from .kaldi import read_sexes
from .table import SCHEMA, make_table


def find_tree_files(root: Path) -> list[tuple[str, ...]]:
    """The audio below `root`, or the frame features where there is no audio."""
    return find_files(root, features.AUDIO_SUFFIXES) or find_files(root, [".npy"])


def read_tree(root: Path, files: list[tuple[str, ...]]) -> Corpus:
    """`files` are the components below `root` of each file. A `spk2gender` list in `root` gives the sexes."""
    sexes = read_sexes(root / "spk2gender")
    rows = [
        (
            utterance_id("/".join(parts)),
            f"{root}/{'/'.join(parts)}",
            parts[0],
            "/".join(parts[:2]) if len(parts) > 2 else None,
            sexes.get(parts[0], sexes.get(utterance_id(parts[0]))),
        )
        for parts in files
        if len(parts) > 1
    ]
    columns = {name: SCHEMA[name] for name in ("id", "path", "speaker", "session", "sex")}
    frame = pl.DataFrame(rows, schema=columns, orient="row")
    notes = []
    if loose := [parts[0] for parts in files if len(parts) == 1]:
        notes.append(f"Files outside the speakers' folders are not used: {examples(loose)}.")
    return Corpus(make_table(frame), None, notes, "tree", has_sessions=frame["session"].count() > 0)
