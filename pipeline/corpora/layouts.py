"""Recognising the layout of a corpus."""

from collections.abc import Sequence
from pathlib import Path

from ...errors import InputError
from .corpus import Corpus
from .files import subfolders
from .kaldi import is_kaldi, read_kaldi
from .librispeech import is_librispeech, read_librispeech
from .manifest import read_manifest
from .overlap import overlap_notes
from .protocol import NO_SESSIONS
from .tree import find_tree_files, read_tree
from .voxceleb import find_trial_list, read_voxceleb

LAYOUTS = (
    "Expected a speaker/[session/]file tree, a CSV or TSV manifest, a LibriSpeech root (dev-clean/, test-clean/, ...), "
    "a Kaldi data folder (wav.scp, utt2spk), a folder of Kaldi lists (train/, eval/, enroll, trials) "
    "or a VoxCeleb1 root (wav/, veri_test2.txt)."
)


def read_corpus(path: str | Path, *, train_subsets: Sequence[str] = (), allow_commands: bool = False) -> Corpus:
    """Read a corpus in any layout, without opening its audio. Roles and protocol are only what the layout gives.

    `train_subsets` adds LibriSpeech subsets to training. `allow_commands` lets the lists' shell commands be run.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist. {LAYOUTS}")
    # A manifest that is a link lists paths from where the link is.
    path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    if not path.is_dir():
        if path.name in ("wav.scp", "feats.scp", "utt2spk"):
            raise InputError(f"{path} is one list of a Kaldi data folder. Give the folder, {path.parent}.")
        corpus = read_manifest(path, allow_commands)
    elif is_kaldi(path):
        corpus = read_kaldi(path, allow_commands)
    elif is_librispeech(path):
        corpus = read_librispeech(path, train_subsets)
    elif trial_list := find_trial_list(path):
        corpus = read_voxceleb(path, trial_list)
    else:
        corpus = read_tree(path, _speaker_files(path))
    if train_subsets and corpus.kind != "librispeech":
        raise InputError(f"extra training subsets are for a LibriSpeech root, which {path} is not. Leave them out.")
    if corpus.protocol:
        corpus.notes += overlap_notes(corpus.utterances, corpus.protocol)
    elif path.is_dir() and _brings_protocol(path.parent):
        corpus.notes.append(f"{path} is only a part of {path.parent}. Give that folder to use its own protocol.")
    if not corpus.has_sessions:
        corpus.notes.append(f"The corpus names no sessions. {NO_SESSIONS}.")
    return corpus


def _brings_protocol(folder: Path) -> bool:
    return (
        is_librispeech(folder) or bool(find_trial_list(folder)) or (is_kaldi(folder) and (folder / "trials").is_file())
    )


def _speaker_files(root: Path) -> list[tuple[str, ...]]:
    """The files of a tree, once it is clear that the folders in `root` are speakers."""
    folders = subfolders(root)
    if inner := next((f for f in folders if is_kaldi(f) or is_librispeech(f) or find_trial_list(f)), None):
        raise InputError(f"{root} is not a corpus, but {inner} looks like one: give that. {LAYOUTS}")
    files = find_tree_files(root)
    speakers = {parts[0] for parts in files if len(parts) > 1}
    deepest = max(files, key=len, default=())
    if not files:
        problem = "has no audio and no .npy files"
    elif not speakers:
        problem = "has files but no folder for each speaker: give the folder above it, or a manifest"
    elif len(speakers) == 1:
        problem = f"has only one folder of recordings: perhaps you mean {root / speakers.pop()}, or {root.parent}"
    elif len(deepest) > 3:
        problem = (
            f"has files below the session level, such as {'/'.join(deepest)}: perhaps you mean {root / deepest[0]}"
        )
    else:
        return files
    sheets = sorted(path for path in root.iterdir() if path.suffix.lower() in (".csv", ".tsv") and path.name[0] != ".")
    hint = f" If {sheets[0]} is a manifest, give that file." if sheets else ""
    raise InputError(f"{root} {problem}.{hint} {LAYOUTS}")
