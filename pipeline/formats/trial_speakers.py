"""Finding the speakers behind a trial list, so that intervals can resample them."""

from pathlib import Path

import numpy as np
import polars as pl

from ...errors import InputError
from ...evaluation import link_speakers
from ...evaluation.resampling import MIN_SPEAKERS
from .lists import read_mapping
from .nist_names import respell
from .pairs import places
from .quoting import quoted
from .sheets import read_sheet

# Links are trusted while at most this share of the non-targets ends up within one speaker.
_MAX_CONTRADICTIONS = 0.05


def find_speakers(
    trials: pl.DataFrame, utt2spk: Path | str | None = None, manifest: Path | None = None
) -> tuple[np.ndarray, np.ndarray, str]:
    """Speaker codes (trials,) for the model and the test of each labelled trial, and a note on where they came from.

    `utt2spk` must list every test; a model that it does not list takes the speaker of its target trials.
    A run's `manifest` stands in for it, if that gives every test a speaker. Without either, identifiers that are
    joined by a chain of target trials are one speaker.
    """
    if "model" not in trials:
        nobody = np.zeros(trials.height, np.int32)
        return nobody, nobody, "The trials have no names, so there are no speakers to resample for intervals."
    (model_names, models), (test_names, tests) = _number(trials["model"]), _number(trials["test"])
    tests += len(model_names)
    names, labels = model_names + test_names, trials["target"].to_numpy()
    first, second, count = models[labels], tests[labels], len(names)

    speaker_of = read_mapping(utt2spk) if utt2spk is not None else {}
    if utt2spk is None and manifest and manifest.is_file():
        sheet = read_sheet(manifest, ["id"])
        speaker_of = dict(sheet.select("id", "speaker").drop_nulls().iter_rows()) if "speaker" in sheet else {}
        utt2spk = manifest if speaker_of.keys() >= set(test_names) else None
    if utt2spk is not None:
        speaker_of |= {name: speaker_of[other] for name, other in respell(names, speaker_of).items()}
        if missing := [name for name in test_names if name not in speaker_of]:
            raise InputError(
                f"{utt2spk} gives no speaker for {len(missing):,} of the {len(test_names):,} tests, such as "
                f"{quoted(missing[0])}. Add them, or leave out --utt2spk."
            )
        listed = [index for index, name in enumerate(names) if name in speaker_of]
        speakers, codes = np.unique([speaker_of[names[index]] for index in listed], return_inverse=True)
        unlisted = ~np.isin(first, listed)
        first, second = np.append(first[unlisted], listed), np.append(second[unlisted], count + codes)
        count += len(speakers)

    speaker = link_speakers(count, first, second)[: len(names)]
    model_speakers, test_speakers = speaker[models], speaker[tests]
    enrolled = len(np.unique(speaker[: len(model_names)]))
    if utt2spk is not None:
        note = f"Intervals resample {len(np.unique(speaker)):,} speakers from {Path(utt2spk).name}."
        return model_speakers, test_speakers, note

    contradictions = np.count_nonzero((model_speakers == test_speakers) & ~labels)
    if enrolled < MIN_SPEAKERS or contradictions > _MAX_CONTRADICTIONS * np.count_nonzero(~labels):
        note = (
            f"The speakers are unknown, so intervals resample the {len(model_names):,} models and may be too narrow. "
            "Pass --utt2spk to resample speakers."
        )
        return models, models, note
    note = f"Intervals resample {enrolled:,} speakers, inferred from the target trials"
    if strays := int(speaker.max()) + 1 - enrolled:
        note += f", and each of {strays:,} tests that match no model. Pass --utt2spk to group those by speaker"
    return model_speakers, test_speakers, note + "."


def _number(column: pl.Series) -> tuple[list[str], np.ndarray]:
    """The distinct names, sorted so that the order of a list changes nothing, and each row's index among them."""
    column = column.cast(pl.Categorical)
    names = column.unique().cast(pl.String).sort().to_list()
    return names, places(column, names, np.int32)
