"""Noise recordings by type, kept apart for training and test."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal, Self

import numpy as np
import polars as pl
import xxhash

from ... import features
from ...errors import InputError
from ..formats.quoting import examples
from .files import find_audio, find_files, subfolders
from .source import Source, sources
from .synthetic import wav_bytes
from .table import item_seed

SIMULATED_FILES = 6
SIMULATED_SECONDS = 30
BABBLE_TALKERS = 8
DENSE_BABBLE_VOICES = 100  # The level of this many varies by about 1 dB, and no word stands out.
SINGLE_TALKERS = 12
UTTERANCES_PER_TALKER = 6


@dataclass(frozen=True)
class NoiseBank:
    """`recordings` maps each type of noise to its files, in natural order. `note` says where they come from."""

    recordings: dict[str, list[str]]
    note: str

    @classmethod
    def from_folder(cls, folder: str | Path) -> Self:
        """Recordings laid out as `TYPE/*`."""
        folder = Path(folder).resolve()
        recordings = {
            inner.name.lower(): sorted(map(str, files), key=_natural)
            for inner in (subfolders(folder) if folder.is_dir() else [])
            if (files := find_audio(inner))
        }
        if not recordings:
            raise InputError(f"{folder} has no noise recordings. Expected a folder per type: babble/1.wav, hvac/1.wav.")
        counts = ", ".join(f"{len(files)} {kind}" for kind, files in recordings.items())
        note = f"Noise comes from recordings ({counts}), different ones for training and test."
        if unused := sum(map(len, find_files(folder))) - sum(map(len, recordings.values())):
            note += f" Passed over {unused:,} files that are not named as audio, or lie in no type's folder."
        return cls(recordings, note)

    @classmethod
    def simulate(
        cls,
        folder: str | Path,
        training_table: pl.DataFrame,
        sample_rate: int,
        seed: int = 0,
        voices: int = BABBLE_TALKERS,
    ) -> Self:
        """Babble mixed from the training speakers, and synthesised HVAC noise, written into `folder`.

        Each babble file has `voices` voices at once. If there are fewer speakers, each gives several.
        """
        talkers, length = _talkers(training_table, seed), SIMULATED_SECONDS * sample_rate
        speech = cache(lambda talker: _speech(talkers[talker], sample_rate))
        files = []
        for index in range(SIMULATED_FILES):
            number = item_seed(seed, "noise", index)
            group = [speech((index * voices + turn) % len(talkers)) for turn in range(voices)]
            noises = {
                "babble": features.mix_babble(group, length, number),
                "hvac": features.synthesize_hvac(length, sample_rate, number),
            }
            for kind, samples in noises.items():
                files.append(_write_noise(Path(folder, kind), index + 1, samples, sample_rate))
        return cls.from_simulated(files)

    @classmethod
    def from_simulated(cls, files: Iterable[Path]) -> Self:
        """The bank of the files that `simulate` wrote, such as those that `Experiment.made_files` lists."""
        recordings: dict[str, list[str]] = {}
        for file in sorted(files):
            recordings.setdefault(file.parent.name, []).append(str(file))
        return cls(recordings, "Noise is simulated: babble is mixed from training speakers, and HVAC is synthesised.")

    @classmethod
    def of_sre12(
        cls, folder: str | Path, training_table: pl.DataFrame, sample_rate: int, seed: int, recorded: Self | None
    ) -> Self:
        """The noises that were added for NIST SRE12: dense "babble" and "hvac", and any `recorded` "environment".

        That babble was a sum of hundreds of conversations. Recorded crowds are far livelier, so it is always mixed.
        """
        made = cls.simulate(folder, training_table, sample_rate, seed, DENSE_BABBLE_VOICES)
        return made.as_sre12(training_table, recorded)

    def as_sre12(self, training_table: pl.DataFrame, recorded: Self | None) -> Self:
        """What `of_sre12` gives, from the bank of the files that it wrote."""
        given = recorded.recordings if recorded else {}
        usable = {kind: given[kind] for kind in ("hvac", "environment") if kind in given}
        bank = replace(self, recordings=self.recordings | usable)
        steady = "synthesised"
        if "hvac" in given:
            names = examples([Path(file).name for file in bank.files("hvac", "test")])
            steady = f"whatever the noise folder's hvac/ holds: {len(given['hvac'])} files, of which tests use {names}"
        speakers = training_table["speaker"].n_unique()
        note = (
            f"Babble is simulated, as {DENSE_BABBLE_VOICES} voices at once from {speakers:,} training speakers. "
            f"The steady noise that stands for HVAC (heating, ventilation and air conditioning) is {steady}. "
            "Training and test share no noise file."
        )
        return replace(bank, note=note)

    @property
    def kinds(self) -> list[str]:
        return sorted(self.recordings)

    def files(self, kind: str, part: Literal["train", "test"]) -> list[str]:
        """The last third of the recordings, rounded up, for "test", and the others for "train"."""
        if kind not in self.recordings:
            raise InputError(f"the noise folder has no {kind}/, only {examples(self.kinds)}. Add recordings of it.")
        files = self.recordings[kind]
        if len(files) < 2:
            raise InputError(f"{files[0]} is the only {kind} recording, but training and test need one each. Add one.")
        split = len(files) * 2 // 3
        return {"train": files[:split], "test": files[split:]}[part]


def talker_files(folder: str | Path, table: pl.DataFrame, sample_rate: int, seed: int = 0) -> list[str]:
    """Single-speaker noise: a file of speech for each of some speakers of `table`, written into `folder`."""
    return [
        str(_write_noise(Path(folder, "talker"), number, _speech(talker, sample_rate), sample_rate))
        for number, talker in enumerate(_talkers(table, seed)[:SINGLE_TALKERS], 1)
    ]


def _natural(path: str) -> list[str | int]:
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"([0-9]+)", path))]


def _talkers(table: pl.DataFrame, seed: int) -> list[list[Source]]:
    """A few utterances of each speaker, the speakers in a seeded order."""
    table = table.sort("id").filter(pl.int_range(pl.len()).over("speaker") < UTTERANCES_PER_TALKER)
    talkers: dict[str, list[Source]] = {}
    for speaker, source in zip(table["speaker"], sources(table), strict=True):
        talkers.setdefault(speaker, []).append(source)
    if not talkers or any(talker[0].is_frames for talker in talkers.values()):
        raise InputError("noise cannot be mixed from a corpus without training audio. Give a folder of recordings.")
    return [talkers[speaker] for speaker in sorted(talkers, key=lambda speaker: item_seed(seed, speaker))]


def _speech(talker: list[Source], sample_rate: int) -> np.ndarray:
    length, parts = SIMULATED_SECONDS * sample_rate, []
    for source in talker:
        if sum(map(len, parts)) < length:
            with suppress(InputError):  # The run names its unusable files all at once, or was told to skip them.
                parts.append(source.read(sample_rate))
    return np.concatenate(parts or [talker[0].read(sample_rate)])[:length].copy()  # Or the whole recordings stay.


def _write_noise(folder: Path, number: int, samples: np.ndarray, sample_rate: int) -> Path:
    """The name holds a digest of the content, so the noise of another corpus or seed is neither used nor replaced."""
    content = wav_bytes(samples * (0.9 / max(float(np.abs(samples).max()), 1e-9)), sample_rate)
    path = (folder / f"{number:02}-{xxhash.xxh64_hexdigest(content)}.wav").absolute()
    if not path.exists() or path.read_bytes() != content:
        folder.mkdir(parents=True, exist_ok=True)
        # The next call mends a file that was cut off. One under a temporary name would stay, and pass for more noise.
        path.write_bytes(content)
    return path
