"""A `speaker/[session/]file` tree of audio, or of frame features in `.npy` files."""

import unicodedata
from collections import Counter
from pathlib import Path

import polars as pl

from .corpus import Corpus
from .files import Listing, find_files, named, suffix_of, utterance_id, without_suffix
from .kaldi import read_sexes
from .table import SCHEMA, make_table


def find_tree_files(root: Path) -> Listing:
    """The audio below `root`, or the frame features where there is no audio."""
    listing = find_files(root)
    has_audio = any(without_suffix(parts[-1]) != parts[-1] for parts in listing.files)
    has_frames = any(suffix_of(parts[-1]) == ".npy" for parts in listing.others)
    return find_files(root, [".npy"]) if has_frames and not has_audio else listing


def read_tree(root: Path, listing: Listing) -> Corpus:
    """A `spk2gender` list in `root` gives the sexes."""
    # macOS stores an accent apart from its letter, and an editor types the two as one.
    sexes = {unicodedata.normalize("NFC", name): sex for name, sex in read_sexes(root / "spk2gender").items()}
    # A broken link in the root may be a speaker's folder, and stays for the run to name.
    loose = [parts for parts in listing.files if len(parts) == 1 and (root / parts[0]).exists()]
    files = sorted(set(listing.files) - set(loose))
    stems = Counter(without_suffix("/".join(parts)) for parts in files)
    rows, twins = [], []
    for parts in files:
        name, speaker = "/".join(parts), parts[0]
        recording = stem if stems[stem := without_suffix(name)] > 1 else None
        twins += [parts] if recording else []
        session = "/".join(parts[:2]) if len(parts) > 2 else None
        sex = sexes.get(typed := unicodedata.normalize("NFC", speaker), sexes.get(utterance_id(typed)))
        rows.append((utterance_id(name), f"{root}/{name}", speaker, session, sex, recording))
    columns = {name: SCHEMA[name] for name in ("id", "path", "speaker", "session", "sex", "recording")}
    frame = pl.DataFrame(rows, schema=columns, orient="row")
    notes = listing.notes()
    if loose:
        notes.append(f"Passed over {len(loose):,} files outside the speakers' folders: {named(loose)}.")
    if twins:
        notes.append(
            f"{len(twins):,} files differ from another only in their suffix ({named(twins)}). All are used, but never "
            "tried against their namesakes. If they are converted copies, keep one of each."
        )
    return Corpus(make_table(frame), None, notes, "tree", has_sessions=frame["session"].count() > 0)
