"""Recognising the layout of a corpus."""

from collections.abc import Callable, Sequence
from pathlib import Path

import polars as pl

from ...errors import InputError
from .corpus import Corpus
from .files import Listing, named, subfolders
from .kaldi import LISTS, is_kaldi, read_kaldi
from .librispeech import is_librispeech, read_librispeech
from .manifest import corpus_of, read_manifest, table_of
from .overlap import overlap_notes
from .protocol import NO_SESSIONS
from .tree import find_tree_files, read_tree
from .voxceleb import TRIAL_LISTS, has_voxceleb_lists, is_voxceleb, read_voxceleb

LAYOUTS = (
    "Expected a speaker/[session/]file tree, a CSV or TSV manifest, a LibriSpeech root (dev-clean/, test-clean/, ...), "
    "a Kaldi data folder (wav.scp, utt2spk), a folder of Kaldi lists (train/, eval/, enroll, trials) "
    "or a VoxCeleb root (wav/, veri_test2.txt)."
)

Reader = Callable[[Path], pl.DataFrame | Corpus | None]
_own_readers: dict[str, Reader] = {}


def corpus_reader(reader: Reader) -> Reader:
    """A decorator that teaches `read_corpus`, and so `--data`, one more layout.

    The function gets the path, and returns None unless the layout is its own. Otherwise it returns a polars DataFrame
    with a manifest's columns, whose relative paths start at that path (or its folder), or else a whole `Corpus`.
    """
    _own_readers[reader.__name__] = reader
    return reader


def read_own(path: Path) -> Corpus | None:
    """What the first of the recipe's own readers that knows the layout makes of `path`."""
    for name, reader in _own_readers.items():
        found = reader(path)
        if isinstance(found, Corpus):
            return found
        if found is None:
            continue
        if not isinstance(found, pl.DataFrame) or found.is_empty() or not {"path", "speaker"} <= set(found.columns):
            raise InputError(
                f"{name} must return None, or a polars DataFrame with rows and the columns path and speaker."
            )
        found = found.with_columns(
            pl.Series(column.name, [str(value) for value in column]) if column.dtype == pl.Object else column
            for column in found
        )
        sheet = found.with_columns(pl.col(pl.List(pl.String)).list.join(" ")).cast(pl.String).with_row_index("line", 1)
        origin, base = Path(f"the table of {name}"), path if path.is_dir() else path.parent
        return corpus_of(table_of(sheet, origin, base, ["path", "speaker"], False), [], origin, name)
    return None


def read_corpus(path: str | Path, *, train_subsets: Sequence[str] = (), allow_commands: bool = False) -> Corpus:
    """Read a corpus in any layout, without opening its audio. Roles and protocol are only what the layout gives.

    `train_subsets` adds LibriSpeech subsets to training. `allow_commands` lets the lists' shell commands be run.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist. {LAYOUTS}")
    # A manifest that is a link lists paths from where the link is.
    path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    corpus = read_own(path) or _read_layout(path, train_subsets, allow_commands)
    if train_subsets and corpus.kind != "librispeech":
        raise InputError(f"extra training subsets are for a LibriSpeech root, which {path} is not. Leave them out.")
    if corpus.protocol:
        corpus.notes += overlap_notes(corpus.utterances, corpus.protocol)
    elif path.is_dir() and _brings_protocol(path.parent):
        corpus.notes.append(f"{path} is only a part of {path.parent}. Give that folder to use its own protocol.")
    if not corpus.has_sessions:
        corpus.notes.append(f"The corpus names no sessions. {NO_SESSIONS}.")
    return corpus


def _read_layout(path: Path, train_subsets: Sequence[str], allow_commands: bool) -> Corpus:
    if not path.is_dir():
        if path.name in LISTS:
            raise InputError(f"{path} is one list of a Kaldi data folder. Give the folder, {path.parent}.")
        return read_voxceleb(path.parent, path) if path.name in TRIAL_LISTS else read_manifest(path, allow_commands)
    if is_kaldi(path):
        return read_kaldi(path, allow_commands)
    if is_librispeech(path):
        return read_librispeech(path, train_subsets)
    if is_voxceleb(path):
        return read_voxceleb(path)
    return read_tree(path, _speaker_files(path))


def _brings_protocol(folder: Path) -> bool:
    return is_librispeech(folder) or has_voxceleb_lists(folder) or (is_kaldi(folder) and (folder / "trials").is_file())


def _speaker_files(root: Path) -> Listing:
    """The files of a tree, once it is clear that the folders in `root` are speakers."""
    if (root / "clips").is_dir() and (root / "validated.tsv").is_file():
        raise InputError(f"{root} is Common Voice, whose lists overlap. Give one, such as {root / 'validated.tsv'}.")
    folders = subfolders(root)
    if inner := next((f for f in folders if is_kaldi(f) or is_librispeech(f) or has_voxceleb_lists(f)), None):
        raise InputError(f"{root} is not a corpus, but {inner} looks like one: give that. {LAYOUTS}")
    listing = find_tree_files(root)
    files = listing.files
    speakers = {parts[0] for parts in files if len(parts) > 1}
    deepest = max(files, key=len, default=())
    if not files:
        problem = "has no audio and no .npy files"
    elif len(speakers) < 2 and (broken := [parts for parts in files if not Path(root, *parts).exists()]):
        problem = f"has links that lead nowhere ({named(broken)}): mend them, or connect their disk"
    elif not speakers:
        problem = "has files but no folder for each speaker: give the folder above it, or a manifest"
    elif len(speakers) == 1:
        problem = f"has only one folder of recordings: perhaps you mean {root / speakers.pop()}, or {root.parent}"
    elif len(deepest) > 3:
        problem = (
            f"has files below the session level, such as {'/'.join(deepest)}: perhaps you mean {root / deepest[0]}"
        )
    else:
        return listing
    sheets = sorted(path for path in root.iterdir() if path.suffix.lower() in (".csv", ".tsv") and path.name[0] != ".")
    hint = f" If {sheets[0]} is a manifest, give that file." if sheets else ""
    raise InputError(" ".join([f"{root} {problem}.{hint}", *listing.notes(), LAYOUTS]))
