"""LibriSpeech (Panayotov et al., 2015), where a chapter stands for a session, and its `core` protocol."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ...errors import InputError
from ..formats.quoting import examples
from .corpus import Corpus, Protocol
from .files import find_files, published_files, subfolders, utterance_id, without_suffix
from .protocol import ENROLL_UTTERANCES
from .table import SEXES, TRAINING_ROLES, among, make_table, role_list, with_role
from .trials import make_trials, with_protocol_roles

TRAINING = ("dev-clean", "train-clean-5")
EVALUATION = ("test-clean", "test-other")
EXTRA_TRAINING = ("dev-other", "train-clean-100", "train-clean-360", "train-other-500")
SUBSETS = TRAINING + EVALUATION + EXTRA_TRAINING


def is_librispeech(root: Path) -> bool:
    return any((root / subset).is_dir() for subset in SUBSETS)


def subsets_with(train_subsets: Sequence[str]) -> list[str]:
    """The four subsets of `core`, then the extra training subsets asked for."""
    if unknown := [subset for subset in train_subsets if subset not in TRAINING + EXTRA_TRAINING]:
        raise InputError(
            f"{examples(unknown)} is not a LibriSpeech training subset. Choose from {', '.join(EXTRA_TRAINING)}."
        )
    return list(dict.fromkeys([*TRAINING, *EVALUATION, *sorted(train_subsets)]))


def list_librispeech(root: Path, subsets: Sequence[str]) -> tuple[pl.DataFrame, list[str]]:
    """The table of `subsets`, and notes on the files in them that were passed over."""
    rows, notes = [], []
    for subset in subsets:
        files, passed = published_files(find_files(root / subset), r"([^/]+)/([^/]+)/\1-\2-[^/]+", 3)
        if not files:
            raise InputError(
                f"{root / subset} has no files such as 84/121123/84-121123-0000.flac. Remove it and fetch it again."
            )
        notes += [f"{subset}: {note}" for note in passed]
        for parts in files:
            name, path = utterance_id(without_suffix(parts[-1])), f"{root / subset}/{'/'.join(parts)}"
            rows.append((name, path, parts[-3], "-".join(parts[-3:-1]), subset))
    frame = pl.DataFrame(rows, schema=["id", "path", "speaker", "session", "subset"], orient="row")
    return make_table(frame.unique("id", keep="first")), notes  # train-clean-5 is a part of train-clean-100.


def read_librispeech(root: Path, train_subsets: Sequence[str]) -> Corpus:
    """Each evaluation chapter is a model, enrolled on its first utterances and tried on other same-sex chapters."""
    subsets, notes = _choose_subsets(root, train_subsets)
    table, passed = list_librispeech(root, subsets)
    notes += passed
    if not table["path"].str.to_lowercase().str.ends_with(".flac").all():
        notes.append(
            "This copy of LibriSpeech is not the published FLAC audio, so figures may differ from those on it."
        )
    sexes = _read_sexes(root / "SPEAKERS.TXT")
    if unknown := sorted(set(table["speaker"]) - set(sexes)):
        raise InputError(f"{root / 'SPEAKERS.TXT'} lacks the speakers {examples(unknown)}. Restore the published file.")
    table = table.with_columns(sex=pl.col("speaker").replace_strict(sexes, return_dtype=pl.String))
    if len({subset in EVALUATION for subset in subsets}) == 1:
        return Corpus(table, None, notes, "librispeech", has_sessions=True)
    roles = pl.when(among("subset", EVALUATION)).then(role_list("test")).otherwise(role_list(*TRAINING_ROLES))
    table = table.with_columns(roles=roles)
    chapters = with_role(table, "test").group_by("session").agg(pl.col("id").head(ENROLL_UTTERANCES)).sort("session")
    enroll = dict(chapters.iter_rows())
    protocol = Protocol(enroll, make_trials(table, enroll))
    return Corpus(with_protocol_roles(table, protocol), protocol, notes, "librispeech", has_sessions=True)


def _choose_subsets(root: Path, train_subsets: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those of `core` that are there and those asked for, and notes on any departure from `core` or folder unused."""
    present = [folder.name for folder in subfolders(root)]
    subsets = [subset for subset in subsets_with(train_subsets) if subset in present]
    if missing := [subset for subset in train_subsets if subset not in present]:
        options = "".join(f" --subset {subset}" for subset in missing if subset in EXTRA_TRAINING)
        raise InputError(
            f"{root} lacks the LibriSpeech subsets {examples(missing)}. Fetch them with `ivkit download librispeech "
            f"{root}{options}`."
        )
    if "train-clean-5" not in present and not train_subsets:  # It is published apart, so most copies lack it.
        subsets += [subset for subset in (*EXTRA_TRAINING[1:], "dev-other") if subset in present][:1]
    notes = []
    if absent := [subset for subset in TRAINING + EVALUATION if subset not in present]:
        notes.append(
            f"This LibriSpeech lacks {examples(absent)}, so the figures are not those of the core protocol. "
            f"The subsets used are {', '.join(subsets)}. `ivkit download librispeech {root}` adds the others."
        )
    if unused := [name for name in present if name not in subsets]:
        notes.append(f"These folders of LibriSpeech are not used: {', '.join(unused)}.")
        if extra := [name for name in unused if name in EXTRA_TRAINING]:
            wanted = [subset for subset in subsets if subset in EXTRA_TRAINING] + extra
            notes[-1] += f" To train on more, pass --set data.train_subsets={','.join(wanted)}."
    if not subsets:
        raise InputError(
            f"{root} has none of LibriSpeech's subsets under its own name, such as dev-clean. Rename them."
        )
    return subsets, notes


def _read_sexes(path: Path) -> dict[str, str | None]:
    if not path.is_file():
        raise InputError(f"{path} is missing, and the protocol needs the speakers' sexes. Every archive has a copy.")
    # Only the number and the sex are read, so the encoding of the readers' names does not matter.
    rows = (line.split("|") for line in path.read_text("utf-8-sig", "replace").splitlines() if "|" in line)
    return {row[0].strip(): SEXES.get(row[1].strip().lower()) for row in rows}
