"""LibriSpeech (Panayotov et al., 2015), where a chapter stands for a session, and its `core` protocol."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ... import features
from ...errors import InputError
from ..formats.quoting import examples
from .corpus import Corpus, Protocol
from .files import find_files, utterance_id
from .protocol import ENROLL_UTTERANCES
from .table import SEXES, TRAINING_ROLES, among, make_table, role_list, with_role
from .trials import make_trials, with_protocol_roles

TRAINING = ("dev-clean", "train-clean-5")
EVALUATION = ("test-clean", "test-other")
EXTRA_TRAINING = ("dev-other", "train-clean-100", "train-clean-360", "train-other-500")


def is_librispeech(root: Path) -> bool:
    return any((root / subset).is_dir() for subset in TRAINING + EVALUATION + EXTRA_TRAINING)


def subsets_with(train_subsets: Sequence[str]) -> list[str]:
    """The four subsets of `core`, then the extra training subsets asked for."""
    if unknown := [subset for subset in train_subsets if subset not in TRAINING + EXTRA_TRAINING]:
        raise InputError(
            f"{examples(unknown)} is not a LibriSpeech training subset. Choose from {', '.join(EXTRA_TRAINING)}."
        )
    return list(dict.fromkeys([*TRAINING, *EVALUATION, *sorted(train_subsets)]))


def read_librispeech(root: Path, train_subsets: Sequence[str]) -> Corpus:
    """Each evaluation chapter is a model, enrolled on its first utterances and tried on other same-sex chapters."""
    subsets = subsets_with(train_subsets)
    if missing := [subset for subset in subsets if not (root / subset).is_dir()]:
        options = "".join(f" --subset {subset}" for subset in missing if subset in EXTRA_TRAINING)
        raise InputError(
            f"{root} lacks the LibriSpeech subsets {examples(missing)}. Fetch them with `ivkit download librispeech "
            f"{root}{options}`, or give the folder of one subset to have its speakers split."
        )
    # train-clean-5 is a part of train-clean-100, and a file may lie beside its converted copy.
    frame = pl.concat(_read_subset(root, subset) for subset in subsets).unique("id", keep="first", maintain_order=True)
    sexes = _read_sexes(root / "SPEAKERS.TXT")
    if unknown := sorted(set(frame["speaker"]) - set(sexes)):
        raise InputError(f"{root / 'SPEAKERS.TXT'} lacks the speakers {examples(unknown)}. Restore the published file.")
    roles = pl.when(among("subset", EVALUATION)).then(role_list("test")).otherwise(role_list(*TRAINING_ROLES))
    table = make_table(frame.with_columns(sex=pl.col("speaker").replace_strict(sexes), roles=roles))
    chapters = with_role(table, "test").group_by("session").agg(pl.col("id").head(ENROLL_UTTERANCES)).sort("session")
    enroll = dict(chapters.iter_rows())
    protocol = Protocol(enroll, make_trials(table, enroll))
    notes = []
    if not frame["path"].str.to_lowercase().str.ends_with(".flac").all():
        notes.append(
            "This copy of LibriSpeech is not the published FLAC audio, so figures may differ from those on it."
        )
    return Corpus(with_protocol_roles(table, protocol), protocol, notes, "librispeech", has_sessions=True)


def _read_subset(root: Path, subset: str) -> pl.DataFrame:
    folder = root / subset
    rows = [
        (
            utterance_id(parts[2].rpartition(".")[0]),
            f"{folder}/{'/'.join(parts)}",
            parts[0],
            "-".join(parts[:2]),
            subset,
        )
        for parts in find_files(folder, features.AUDIO_SUFFIXES)
        if len(parts) == 3 and parts[2].startswith(f"{parts[0]}-{parts[1]}-")
    ]
    if not rows:
        raise InputError(f"{folder} has no files such as 84/121123/84-121123-0000.flac. Remove it and fetch it again.")
    return pl.DataFrame(rows, schema=["id", "path", "speaker", "session", "subset"], orient="row")


def _read_sexes(path: Path) -> dict[str, str | None]:
    if not path.is_file():
        raise InputError(f"{path} is missing, and the protocol needs the speakers' sexes. Every archive has a copy.")
    # Only the number and the sex are read, so the encoding of the readers' names does not matter.
    rows = (line.split("|") for line in path.read_text("utf-8-sig", "replace").splitlines() if "|" in line)
    return {row[0].strip(): SEXES.get(row[1].strip().lower()) for row in rows}
