"""VoxCeleb1 (Nagrani et al., 2017), where a video stands for a session."""

from pathlib import Path

import polars as pl

from ... import features
from ...errors import InputError
from ..formats.sheets import read_sheet
from .corpus import Corpus
from .files import find_files, utterance_id
from .table import SEXES, make_table
from .trials import read_protocol, train_on_the_rest

TRIAL_LISTS = ("veri_test2.txt", "veri_test.txt", "voxceleb1_test_v2.txt")


def find_trial_list(root: Path) -> Path | None:
    return next((root / name for name in TRIAL_LISTS if (root / name).is_file()), None)


def read_voxceleb(root: Path, trial_list: Path) -> Corpus:
    """Files `speaker/video/file` at any depth below `root`. The speakers outside `trial_list` are for training."""
    rows = [
        (utterance_id("/".join(parts[-3:])), f"{root}/{'/'.join(parts)}", parts[-3], "/".join(parts[-3:-1]))
        for parts in find_files(root, features.AUDIO_SUFFIXES)
        if len(parts) >= 3 and parts[-3].startswith("id")
    ]
    if not rows:
        raise InputError(f"{root} has {trial_list.name} but no files such as wav/id10270/x6uYqmx31kE/00001.wav.")
    frame = pl.DataFrame(rows, schema=["id", "path", "speaker", "session"], orient="row")
    if (root / "vox1_meta.csv").is_file():
        meta = read_sheet(root / "vox1_meta.csv", ["voxceleb1 id", "gender"])
        sexes = {speaker: SEXES.get(str(sex).lower()) for speaker, sex in meta["voxceleb1 id", "gender"].iter_rows()}
        frame = frame.with_columns(sex=pl.Series([sexes.get(speaker) for speaker in frame["speaker"]], dtype=pl.String))
    table, protocol = read_protocol(make_table(frame), trial_list, None)
    notes = [f"The trials are those of {trial_list.name}."]
    return Corpus(train_on_the_rest(table), protocol, notes, "voxceleb", has_sessions=True)
