"""Kaldi data folders: one alone, or `train/` and `eval/` beside the lists `enroll` and `trials`."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl

from ...errors import InputError
from ..formats.lists import read_groups, read_mapping
from ..formats.quoting import examples
from .corpus import Corpus
from .locations import COMMAND_PREFIX, absolute, exists, is_frames, require_files
from .table import SCHEMA, SEXES, TRAINING_ROLES, assign_roles, make_table, role_list
from .trials import read_protocol, train_on_the_rest
from .wav_scp import parse_conversion

CLIP = ["path", "side", "start", "end"]


def is_data_folder(folder: Path) -> bool:
    return (folder / "wav.scp").is_file() or (folder / "feats.scp").is_file()


def is_kaldi(root: Path) -> bool:
    return any(map(is_data_folder, (root, root / "train", root / "eval")))


def read_kaldi(root: Path, allow_commands: bool) -> Corpus:
    """Without `trials`, the protocol is left to `with_protocol`."""
    single = is_data_folder(root)
    folders = [root] if single else [root / "train", root / "eval"]
    frames = [_read_data_folder(folder, allow_commands) for folder in folders]
    table = make_table(frames[0] if single else _train_and_eval(*frames))
    notes = [
        f"{folder / 'feats.scp'} is not used: features are computed from the audio in wav.scp."
        for folder in folders
        if (folder / "feats.scp").is_file() and (folder / "wav.scp").is_file()
    ]
    protocol = None
    if (root / "trials").is_file():
        enroll = root / "enroll" if (root / "enroll").is_file() else None
        table, protocol = read_protocol(table, root / "trials", enroll)
        table = train_on_the_rest(table) if single else table
    return Corpus(table, protocol, notes, "kaldi", has_sessions=any(frame["session"].count() for frame in frames))


def read_sexes(path: Path) -> dict[str, str | None]:
    """A `spk2gender` list, if there is one."""
    labels = read_mapping(path) if path.is_file() else {}
    for speaker, label in labels.items():
        if label.lower() not in SEXES:
            raise InputError(f"{path}: speaker '{speaker}' has the sex '{label}'. Write m, f or unknown.")
    return {speaker: SEXES[label.lower()] for speaker, label in labels.items()}


def _train_and_eval(train: pl.DataFrame, evaluation: pl.DataFrame) -> pl.DataFrame:
    """An utterance that both folders list alike becomes one row with both roles, which the notes then report."""
    same = ["id", "speaker", *CLIP]
    shared = evaluation.join(train, on=same, how="semi", nulls_equal=True)
    return pl.concat(
        [
            assign_roles(train.join(shared, on="id", how="anti"), *TRAINING_ROLES).with_columns(subset=pl.lit("train")),
            assign_roles(evaluation.join(shared, on="id", how="anti"), "test").with_columns(subset=pl.lit("eval")),
            shared.with_columns(role_list(*TRAINING_ROLES, "test"), subset=pl.lit("eval")),
        ]
    )


def _read_data_folder(folder: Path, allow_commands: bool) -> pl.DataFrame:
    if not is_data_folder(folder):
        raise InputError(f"{folder} has no wav.scp or feats.scp. A folder of Kaldi lists needs both train/ and eval/.")
    listing = folder / "wav.scp" if (folder / "wav.scp").is_file() else folder / "feats.scp"
    recordings = _read_recordings(listing, allow_commands)
    if listing.name == "wav.scp" and (folder / "segments").is_file():
        listing = folder / "segments"
        clips = _read_segments(listing, recordings)
    else:
        clips = {name: (path, side, None, None, None) for name, (path, side) in recordings.items()}
    if not clips:
        raise InputError(f"{listing} lists no utterances.")

    speakers = _read_speakers(folder)
    _require_entries(speakers, folder / "utt2spk", clips, listing)
    _require_entries(clips, listing, speakers, folder / "utt2spk")
    sessions: dict[str, str] = {}
    if (folder / "utt2session").is_file():
        sessions = read_mapping(folder / "utt2session")
        _require_entries(sessions, folder / "utt2session", clips, listing)
    sexes = read_sexes(folder / "spk2gender")
    rows = [
        (name, *clip, speakers[name], sessions.get(name, clip[-1]), sexes.get(speakers[name]))
        for name, clip in clips.items()
    ]
    columns = ["id", *CLIP, "recording", "speaker", "session", "sex"]
    return pl.DataFrame(rows, schema={name: SCHEMA[name] for name in columns}, orient="row")


def _read_speakers(folder: Path) -> dict[str, str]:
    if (folder / "utt2spk").is_file():
        return read_mapping(folder / "utt2spk")
    if (folder / "spk2utt").is_file():
        return {name: speaker for speaker, names in read_groups(folder / "spk2utt").items() for name in names}
    raise InputError(f"{folder} has no utt2spk. Add one, with a line 'utterance speaker' for each utterance.")


def _require_entries(entries: Mapping[str, object], path: Path, names: Iterable[str], named_in: Path) -> None:
    if missing := [name for name in names if name not in entries]:
        raise InputError(f"{path} lacks {examples(missing)}, which {named_in.name} lists. Make the two lists agree.")


def _read_recordings(listing: Path, allow_commands: bool) -> dict[str, tuple[str, int | None]]:
    """The location and side of each entry of a `wav.scp` or `feats.scp`."""
    files: dict[str, tuple[str, int | None]] = {}
    commands: dict[str, tuple[str, int | None]] = {}
    for name, entry in read_mapping(listing, rest_of_line=True).items():
        command = entry.removesuffix("|").strip()
        if listing.name == "feats.scp" and (entry.endswith("|") or not is_frames(entry)):
            raise InputError(f"{listing}: '{name}' has '{entry}'. Expected file.ark:offset or a .npy file.")
        if not entry.endswith("|"):
            files[name] = (entry, None)
        elif conversion := parse_conversion(command):
            files[name] = conversion
        elif allow_commands:
            commands[name] = (COMMAND_PREFIX + command, None)
        else:
            raise InputError(
                f"{listing}: '{name}' is the shell command '{command}', which was not run. "
                "If you trust this list, pass --allow-commands; otherwise list audio files."
            )
    base = _base(listing.parent, (path for path, _ in files.values()))
    files = {name: (absolute(path, base), side) for name, (path, side) in files.items()}
    remedy = "Relative paths start at the data folder, one of the three folders above it, or the current folder."
    require_files((path for path, _ in files.values()), listing, remedy)
    return files | commands


def _base(folder: Path, paths: Iterable[str]) -> Path:
    """Where relative paths start. Kaldi's recipes run a few levels above their data folders."""
    relative = next((path for path in paths if not Path(path).is_absolute()), "")
    candidates = [folder, *folder.parents[:3], Path.cwd()]
    return next((base for base in candidates if exists(absolute(relative, base))), folder)


def _read_segments(
    path: Path, recordings: Mapping[str, tuple[str, int | None]]
) -> dict[str, tuple[str, int | None, float, float | None, str]]:
    clips = {}
    for name, entry in read_mapping(path, rest_of_line=True).items():
        try:
            recording, start, end, *channel = entry.split()
            start, end, side = float(start), float(end), int(" ".join(channel)) if channel else None
            if not (0 <= start < math.inf and (end == -1 or start < end < math.inf) and 0 <= (side or 0) < 64):
                raise ValueError
        except ValueError:
            raise InputError(
                f"{path}: '{name}' has '{entry}'. Expected 'recording start end' in seconds, with 0 <= start < end."
            ) from None
        if recording not in recordings:
            raise InputError(f"{path}: '{name}' is cut from '{recording}', which wav.scp lacks. Add it there.")
        location, picked = recordings[recording]
        clips[name] = (location, side if picked is None else picked, start, None if end == -1 else end, recording)
    return clips
