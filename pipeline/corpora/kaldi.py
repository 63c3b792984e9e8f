"""Kaldi data folders: one alone, or `train/` and `eval/` beside the lists `enroll` and `trials`."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

import polars as pl

from ... import features
from ...errors import InputError
from ..formats.lists import read_groups, read_mapping
from ..formats.quoting import examples
from .corpus import Corpus
from .locations import ALL_FRAMES, absolute, command_location, exists, is_frames, named_files, require_files
from .table import SCHEMA, SEXES, TRAINING_ROLES, assign_roles, make_table, role_list
from .trials import read_protocol, train_on_the_rest
from .wav_scp import Conversion, parse_conversion

CLIP = ["path", "side", "start", "end"]
LISTS = ("wav.scp", "feats.scp", "utt2spk", "segments")
PROBED_FILES = 10  # So many entries decide where relative paths start, in case the first ones are missing.


def is_data_folder(folder: Path) -> bool:
    return (folder / "wav.scp").is_file() or (folder / "feats.scp").is_file()


def is_kaldi(root: Path) -> bool:
    return any(map(is_data_folder, (root, root / "train", root / "eval")))


def read_kaldi(root: Path, allow_commands: bool) -> Corpus:
    """Without `trials`, the protocol is left to `with_protocol`."""
    single, notes = is_data_folder(root), []
    folders = [root] if single else [root / "train", root / "eval"]
    frames = [_read_data_folder(_listing(folder), allow_commands, notes, need_speakers=True) for folder in folders]
    table, protocol = make_table(frames[0] if single else _train_and_eval(*frames)), None
    if (root / "trials").is_file():
        enroll = root / "enroll" if (root / "enroll").is_file() else None
        table, protocol, trial_notes = read_protocol(table, root / "trials", enroll)
        table = train_on_the_rest(table) if single else table
        notes += trial_notes
    return Corpus(table, protocol, notes, "kaldi", has_sessions=any(frame["session"].count() for frame in frames))


def list_kaldi(path: Path, allow_commands: bool) -> tuple[pl.DataFrame, list[str]]:
    """The table of a folder, or of one of its lists, with or without speakers, and notes on how it is read."""
    if path.suffix.lower() == ".scp":
        listings = [path]
    else:
        root = path if path.is_dir() else path.parent
        folders = [root] if is_data_folder(root) else list(filter(is_data_folder, (root / "train", root / "eval")))
        listings = [_listing(folder) for folder in folders or [root]]
    notes: list[str] = []
    frames = [_read_data_folder(listing, allow_commands, notes, need_speakers=False) for listing in listings]
    return make_table(frames[0] if len(frames) == 1 else _train_and_eval(*frames)), notes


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


def _listing(folder: Path) -> Path:
    if not is_data_folder(folder):
        raise InputError(f"{folder} has no wav.scp or feats.scp. A folder of Kaldi lists needs both train/ and eval/.")
    return folder / "wav.scp" if (folder / "wav.scp").is_file() else folder / "feats.scp"


def _read_data_folder(listing: Path, allow_commands: bool, notes: list[str], *, need_speakers: bool) -> pl.DataFrame:
    """The utterances of `listing`, with what the lists beside it say if it is a folder's own. Adds to `notes`."""
    folder, in_folder = listing.parent, listing.name in LISTS
    recordings, vad = _read_recordings(listing, allow_commands), {}
    if listing.name == "feats.scp":
        vad = _speech_decisions(listing, recordings, notes)
    elif in_folder and (unused := [name for name in ("feats.scp", "vad.scp") if (folder / name).is_file()]):
        notes.append(f"{folder}: features are computed from the audio in wav.scp, without {' or '.join(unused)}.")
    if listing.name == "wav.scp" and (folder / "segments").is_file():
        listing = folder / "segments"
        clips = _read_segments(listing, recordings)
        if uncut := sorted(recordings.keys() - {clip[-1] for clip in clips.values()}):
            notes.append(f"{listing} takes nothing from {len(uncut):,} recordings of wav.scp: {examples(uncut)}.")
    else:
        clips = {name: (path, side, None, None, None) for name, (path, side) in recordings.items()}
    if not clips:
        raise InputError(f"{listing} lists no utterances.")

    speakers, sessions, sexes = {}, {}, {}
    if need_speakers:
        speakers, sexes = _read_speakers(folder), read_sexes(folder / "spk2gender")
        _require_entries(speakers, folder / "utt2spk", clips, listing)
        _require_entries(clips, listing, speakers, folder / "utt2spk")
        if (folder / "utt2session").is_file():
            sessions = read_mapping(folder / "utt2session")
            _require_entries(sessions, folder / "utt2session", clips, listing)
    elif in_folder and (folder / "utt2spk").is_file():
        speakers = read_mapping(folder / "utt2spk")
        _require_entries(clips, listing, speakers, folder / "utt2spk")
    rows = [
        (
            name,
            *clip,
            speakers.get(name),
            sessions.get(name, clip[-1]),
            sexes.get(speakers.get(name, "")),
            vad.get(name),
        )
        for name, clip in clips.items()
    ]
    columns = ["id", *CLIP, "recording", "speaker", "session", "sex", "kaldi_vad"]
    return pl.DataFrame(rows, schema={name: SCHEMA[name] for name in columns}, orient="row")


def _speech_decisions(listing: Path, entries: Mapping[str, tuple[str, int | None]], notes: list[str]) -> dict[str, str]:
    """The column `kaldi_vad`, if the features are raw: Kaldi keeps vad.scp and cmvn.scp only beside such features."""
    vad = listing.with_name("vad.scp")
    raw = "are raw, so deltas are added and each utterance's mean is removed"
    if vad.is_file():
        decisions = {name: location for name, (location, _) in _read_recordings(vad, False).items()}
        _require_entries(decisions, vad, entries, listing)
        notes.append(f"The features of {listing} {raw}. Only the frames that vad.scp marks as speech are kept.")
        return decisions
    if listing.with_name("cmvn.scp").is_file() or any(
        Path(path).name.startswith("raw_") for path, _ in entries.values()
    ):
        notes.append(f"The features of {listing} {raw}. There is no vad.scp, so silence is kept.")
        return dict.fromkeys(entries, ALL_FRAMES)
    notes.append(
        f"The features of {listing} are used as they are, with no speech detection, deltas or normalisation. "
        "If they are raw, add their vad.scp, or give wav.scp."
    )
    return {}


def _read_speakers(folder: Path) -> dict[str, str]:
    if (folder / "utt2spk").is_file():
        return read_mapping(folder / "utt2spk")
    if (folder / "spk2utt").is_file():
        groups = read_groups(folder / "spk2utt")
        speakers = {name: speaker for speaker, names in groups.items() for name in names}
        if shared := [name for speaker, names in groups.items() for name in names if speakers[name] != speaker]:
            raise InputError(f"{folder / 'spk2utt'} gives {examples(shared)} to two speakers. Correct the list.")
        return speakers
    raise InputError(f"{folder} has no utt2spk. Add one, with a line 'utterance speaker' for each utterance.")


def _require_entries(entries: Mapping[str, object], path: Path, names: Iterable[str], named_in: Path) -> None:
    if missing := [name for name in names if name not in entries]:
        raise InputError(f"{path} lacks {examples(missing)}, which {named_in.name} lists. Make the two lists agree.")


def _read_recordings(listing: Path, allow_commands: bool) -> dict[str, tuple[str, int | None]]:
    """The location and side of each entry of a `wav.scp`, `feats.scp` or `vad.scp`."""
    files: dict[str, Conversion] = {}
    commands: dict[str, str] = {}
    entries = read_mapping(listing, rest_of_line=True)
    for name, entry in entries.items():
        command = entry.removesuffix("|").strip()
        if listing.name in ("feats.scp", "vad.scp") and (entry.endswith("|") or not is_frames(entry)):
            raise InputError(f"{listing}: '{name}' has '{entry}'. Expected file.ark:offset or a .npy file.")
        conversion = parse_conversion(command) if entry.endswith("|") else Conversion(entry)
        if conversion and not (allow_commands and (conversion.rates or conversion.channels)):
            files[name] = conversion
        elif allow_commands:
            commands[name] = command
        else:
            raise _not_run(listing, name, command)
    # Kaldi's recipes run a few levels above their data folders.
    bases = [listing.parent, *listing.parent.parents[:3], Path.cwd()]
    relative = list(islice((file.file for file in files.values() if not Path(file.file).is_absolute()), PROBED_FILES))
    base = next((base for path in relative for base in bases if exists(absolute(path, base))), bases[0])
    locations = {name: (absolute(file.file, base), file.side) for name, file in files.items()}
    remedy = "Relative paths start at the data folder, one of the three folders above it, or the current folder."
    require_files((path for path, _ in locations.values()), listing, remedy)
    for name, conversion in files.items():
        if change := _change(conversion, locations[name][0]):
            raise _not_run(listing, name, entries[name].removesuffix("|").strip(), f" It {change}.")
    probe = " ".join(islice(commands.values(), PROBED_FILES))
    folder = max([None, *bases], key=lambda base: len(named_files(probe, base or Path())))
    return locations | {name: (command_location(command, folder), None) for name, command in commands.items()}


def _change(conversion: Conversion, path: str) -> str | None:
    """What a pipe that asks for a rate or for channels would do to this file."""
    if conversion.rates or conversion.channels:
        with suppress(InputError):  # The run names its unusable files all at once.
            rate, channels, _ = features.audio_info(path)
            if other := conversion.rates - {rate}:
                return f"resamples the file from {rate} to {min(other):g} Hz"
            if other := conversion.channels - {channels}:
                return f"mixes the file's {channels} channel(s) into {min(other)}"
    return None


def _not_run(listing: Path, name: str, command: str, reason: str = "") -> InputError:
    return InputError(
        f"{listing}: '{name}' is the shell command '{command}', which was not run.{reason} "
        "If you trust this list, pass --allow-commands; otherwise list audio files."
    )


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
