"""What the recipes that reproduce a paper share: a system for each sex, and their noise."""

import polars as pl

from ...errors import InputError
from ..corpora import NoiseBank, with_role
from ..formats.quoting import examples
from .experiment import Experiment
from .system import System, prepare

POOLED = "all"


def systems_by_sex(
    experiment: Experiment, table: pl.DataFrame, *, pool: bool, quality: bool = False, setting: str = "pool_sexes"
) -> dict[str, System]:
    """Prepared systems under "m" and "f", for the sexes that `table` has, or with `pool` one system under "all".

    `setting` is the recipe's own name for `pool`, which messages offer as the remedy.
    """
    experiment.suggest({"data.speech_only": False})  # The papers' own detectors alone decide what is speech.
    parts = {POOLED: table}
    if not pool:
        remedy = f"or use one system for everyone with --set {setting}=true."
        if len(unknown := table.filter(pl.col("sex").is_null())["speaker"].unique().sort()):
            raise InputError(
                f"This recipe trains a system for each sex, but the corpus gives none for {len(unknown):,} speakers "
                f"({examples(unknown)}). Add a sex column or a spk2gender file, {remedy}"
            )
        parts = {sex: rows for sex in ("m", "f") if (rows := table.filter(sex=sex)).height}
        for sex, rows in parts.items():
            if with_role(rows, "ubm").is_empty():
                raise InputError(f"No speaker of the sex '{sex}' is left to train on. Add some, {remedy}")
    systems = {sex: System(experiment, rows, quality=quality) for sex, rows in parts.items()}
    prepare(*systems.values())
    return systems


def paper_noise(experiment: Experiment, voices: pl.DataFrame) -> NoiseBank:
    """Both papers' noise: dense babble mixed from `voices`, and hvac/ and environment/ from `--noise`."""
    rate, seed = experiment.settings.features.sample_rate, experiment.settings.seed
    recorded = NoiseBank.from_folder(experiment.noise) if experiment.noise else None
    inputs = {"kind": "dense noise", "speech": experiment.audio_digest(voices), "sample_rate": rate, "seed": seed}
    files = experiment.made_files(inputs, lambda folder: NoiseBank.of_sre12(folder, voices, rate, seed, recorded))
    bank = NoiseBank.from_simulated(files).as_sre12(voices, recorded)
    experiment.note(bank.note)
    return bank
