"""The file that `ivkit calibrate train` writes, and the check that later scores come from the same systems."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...evaluation import GroupedCalibration, QualityCalibration
from ...evaluation.calibration import stored
from ...evaluation.profile import likeliest_systems, profile_distances
from .archive import nest, read_arrays, unnest, write_arrays

# Scores this far from those of training, beyond what chance explains, get a note.
_UNLIKE = 0.4


@dataclass
class StoredCalibration:
    """A function for each cell of the columns `by`, and perhaps a second step that depends on the columns `measures`.

    `logs` marks the measures that enter as logarithms. `files` and `profiles` describe the systems of training;
    a file of format version 1 may lack them.
    """

    grouped: GroupedCalibration
    by: list[str]
    files: list[str]
    profiles: np.ndarray | None
    quality: QualityCalibration | None = None
    measures: list[str] = field(default_factory=list)
    logs: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))


def write_calibration(path: Path | str, calibration: StoredCalibration) -> None:
    arrays = nest("calibration", calibration.grouped.state())
    named = {name: getattr(calibration, name) for name in ("by", "files", "profiles", "measures", "logs")}
    arrays |= {name: np.asarray(value) for name, value in named.items() if value is not None and len(value)}
    if calibration.quality is not None:
        arrays |= nest("quality", calibration.quality.state())
    write_arrays(path, "calibration", arrays, version=1 if calibration.quality is None else 2)


def read_calibration(path: Path | str) -> StoredCalibration:
    arrays = read_arrays(path, "calibration")
    try:
        grouped = GroupedCalibration.from_state(unnest("calibration", arrays))
        by, files, measures = (
            stored(arrays, name, 1, "U").tolist() if name in arrays else [] for name in ("by", "files", "measures")
        )
        profiles = stored(arrays, "profiles", 3) if files else None
        calibration = StoredCalibration(grouped, by, files, profiles, measures=measures)
        if measures or unnest("quality", arrays):
            calibration.quality = QualityCalibration.from_state(unnest("quality", arrays))
            calibration.logs = stored(arrays, "logs", 1, "b")
        systems = len(grouped.cells_[()].weights_)
        if (profiles is not None and (len(files), *profiles.shape[:2]) != (systems, systems, 2)) or (
            calibration.quality and not len(measures) == len(calibration.logs) == len(calibration.quality.mean_)
        ):
            raise InputError("the stored calibration's arrays do not fit together. Train it again.")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return calibration


def logarithms(measures: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """(trials, k) `measures` with the columns `logs` as logarithms. Zero or less lies below any range of training."""
    return np.where(logs, np.log(np.maximum(measures, np.finfo(float).tiny)), measures)


def check_systems(calibration: StoredCalibration, files: list[str], scores: np.ndarray) -> list[str]:
    """Refuse score `files` whose names or `scores` (trials, systems) show another order than in training.

    Returns notes on what is merely odd.
    """
    if calibration.profiles is None:
        return ["This calibration is too old to check the order of the systems."] if len(files) > 1 else []
    distances, in_order = profile_distances(scores, calibration.profiles), list(range(len(files)))
    # The numbers of pipes such as /dev/fd/63 say nothing of what they carry.
    by_name = _match_names(files, calibration.files) if all(Path(file).is_file() for file in files) else in_order
    for evidence, systems in (("names", by_name), ("scores", likeliest_systems(distances, len(scores)))):
        if systems != in_order and sorted(systems) == in_order:
            right = " ".join(files[systems.index(each)] for each in in_order)
            raise InputError(
                f"judging by their {evidence}, the systems are in another order than in training "
                f"({' '.join(calibration.files)}). Give them as {right}, "
                "or pass --no-check-order if they are right."
            )
    if len(files) > 1 and len({column.tobytes() for column in scores.T}) < len(files):
        return ["Two of the files hold the same scores. Check that no system is given twice."]
    return [
        f"The scores in {file} are unlike those in {trained}, which trained the calibration. Unless they come from the "
        "same system and the same kind of recordings, the LLRs are wrong."
        for file, trained, distance in zip(files, calibration.files, np.diag(distances), strict=True)
        if distance > _UNLIKE + 1 / np.sqrt(len(scores))
    ]


def _match_names(files: list[str], trained: list[str]) -> list[int]:
    """For each file, the one file of training that shares most words with it (`eval.b` with `dev.b`), or else -1."""

    def own_words(paths: list[str]) -> list[set[str]]:
        words = [set(re.findall(r"[^\W\d_]+|\d+", path.lower())) for path in paths]
        return [each - set.intersection(*words) for each in words]

    shared = [[len(words & other) for other in own_words(trained)] for words in own_words(files)]
    return [row.index(max(row)) if max(row) and row.count(max(row)) == 1 else -1 for row in shared]
