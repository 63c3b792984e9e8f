"""VoxCeleb1 (Nagrani et al., 2017) and VoxCeleb2 (Chung et al., 2018), where a video stands for a session."""

import re
from pathlib import Path

import polars as pl

from ...errors import InputError
from ..formats.quoting import examples
from ..formats.sheets import read_sheet
from .corpus import Corpus
from .files import find_files, published_files, subfolders, utterance_id
from .table import SEXES, TRAINING_ROLES, among, make_table, role_list
from .trials import read_protocol, train_on_the_rest

TRIAL_LISTS = (
    "veri_test2.txt",
    "veri_test.txt",
    "voxceleb1_test_v2.txt",
    "list_test_all2.txt",
    "list_test_all.txt",
    "list_test_hard2.txt",
    "list_test_hard.txt",
)
SPEAKER_LISTS = {"vox1_meta.csv": "voxceleb1 id", "vox2_meta.csv": "voxceleb2 id"}


def has_voxceleb_lists(root: Path) -> bool:
    return any((root / name).is_file() for name in (*TRIAL_LISTS, *SPEAKER_LISTS))


def is_voxceleb(root: Path) -> bool:
    """True for a folder with VoxCeleb's lists, and for a bare folder of its speakers and their videos."""
    if has_voxceleb_lists(root):
        return True
    speakers = subfolders(root)
    if not speakers or not all(re.fullmatch(r"id\d{5}", speaker.name) for speaker in speakers):
        return False
    return not (root / "spk2gender").exists() and {len(video.name) for video in subfolders(speakers[0])} == {11}


def list_voxceleb(root: Path) -> tuple[pl.DataFrame, list[str]]:
    """The table of the files `speaker/video/file` at any depth below `root`, and notes on those passed over."""
    files, notes = published_files(find_files(root), r"id[^/]*/[^/]+/[^/]+", 3)
    if not files:
        raise InputError(f"{root} has VoxCeleb's lists but no files such as wav/id10270/x6uYqmx31kE/00001.wav.")
    rows = [
        (utterance_id("/".join(parts[-3:])), f"{root}/{'/'.join(parts)}", parts[-3], "/".join(parts[-3:-1]))
        for parts in files
    ]
    frame = pl.DataFrame(rows, schema=["id", "path", "speaker", "session"], orient="row")
    speakers = {
        speaker: (SEXES.get(str(sex).lower()), part and f"{name[:4]}-{part.lower()}")
        for name, column in SPEAKER_LISTS.items()
        if (root / name).is_file()
        for speaker, sex, part in _read_speakers(root / name, column)
    }
    known = pl.DataFrame(
        [(speaker, *facts) for speaker, facts in speakers.items()],
        schema=dict.fromkeys(["speaker", "sex", "subset"], pl.String),
        orient="row",
    )
    return make_table(frame.join(known, on="speaker", how="left")), notes


def read_voxceleb(root: Path, trial_list: Path | None = None) -> Corpus:
    """The speakers outside the trial list train. Without a list, the published test speakers are held out."""
    table, notes = list_voxceleb(root)
    lists = [root / name for name in TRIAL_LISTS if (root / name).is_file()]
    if not (trial_list := trial_list or next(iter(lists), None)):
        held_out = among("subset", ["vox1-test", "vox2-test"]).fill_null(False)
        if 0 < table.filter(held_out).height < table.height:
            table = table.with_columns(
                roles=pl.when(held_out).then(role_list("test")).otherwise(role_list(*TRAINING_ROLES))
            )
        return Corpus(table, None, notes, "voxceleb", has_sessions=True)
    notes.append(f"The trials are those of {trial_list.name}.")
    if others := [path.name for path in lists if path != trial_list]:
        notes[-1] += f" For those of {examples(others)}, give that file in the place of the folder."
    table, protocol, trial_notes = read_protocol(table, trial_list, None)
    # Only VoxCeleb2's development set is published as having none of VoxCeleb1's people.
    risky = (pl.col("subset") == "vox2-test").fill_null(False) & (pl.col("roles").list.len() == 0)
    if count := table.filter(risky).height:
        notes.append(f"{count:,} files of VoxCeleb2's test set are not used: its speakers may be in VoxCeleb1 too.")
    return Corpus(train_on_the_rest(table.filter(~risky)), protocol, notes + trial_notes, "voxceleb", has_sessions=True)


def _read_speakers(path: Path, column: str) -> list[tuple[str, str | None, str | None]]:
    sheet = read_sheet(path, [column, "gender"])
    return sheet.select(column, "gender", "set" if "set" in sheet else pl.lit(None)).rows()
