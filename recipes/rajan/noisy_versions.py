"""The conditions of Rajan et al. (2014): every utterance also at 15 and 6 dB, and noisy telephone tests."""

import math
from functools import cache
from typing import Literal

import polars as pl

from ivkit.errors import InputError
from ivkit.pipeline import Experiment, examples, paper_noise
from ivkit.pipeline.corpora import AddNoise, Channel, NoiseBank, among, concat, derive, keeping_roles, with_role

ORIGINAL, DB15, DB6, TELEPHONE = "original", "15dB", "6dB", "sre12"
"""The values of the `condition` column."""

MULTICONDITION = (ORIGINAL, DB15, DB6)
ONE_OF_EACH = "one of each"
"""One version of each utterance, the three conditions taking turns."""

SNR_DB = {DB15: 15, DB6: 6}
PAPER_NOISES = ("babble", "hvac")


def split_copies(table: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The corpus's utterances, and its own noisy copies of them, with every `condition` one of ours."""
    spellings = {name.lower(): name for name in (*SNR_DB, TELEPHONE)}
    spelling = pl.col("condition").str.to_lowercase().str.replace_all(r"[\s_]", "")
    table = table.with_columns(condition=spelling.replace_strict(spellings, default=ORIGINAL).fill_null(ORIGINAL))
    originals, copies = table.filter(~among("condition", SNR_DB)), table.filter(among("condition", SNR_DB))
    faults = {
        "have a source, but no condition 15dB or 6dB": originals.drop_nulls("source"),
        "are at 15dB or 6dB, but have no original as their source": copies.join(
            originals, left_on=["source", "speaker"], right_on=["id", "speaker"], how="anti"
        ),
        "repeat the source and condition of another": copies.filter(pl.struct("source", "condition").is_duplicated()),
    }
    for fault, rows in faults.items():
        if rows.height:
            raise InputError(
                f"{examples(rows['id'].sort())} {fault}. List each noisy copy once, with its condition and the id of "
                "the same speaker's original, or leave the copies out to have them made."
            )
    return originals, copies


def with_noisy_versions(
    experiment: Experiment, originals: pl.DataFrame, copies: pl.DataFrame, telephone_tests: pl.DataFrame
) -> pl.DataFrame:
    """`originals` with both noisy versions of each PLDA, enrolment and test utterance, made unless among `copies`.

    `telephone_tests` get a copy through a simulated noisy telephone. No test shares a noise recording with training.
    """

    @cache
    def bank() -> NoiseBank:
        evaluated = among("speaker", with_role(originals, "enroll", "test")["speaker"])
        voices = with_role(originals, "ubm")
        return paper_noise(experiment, others if (others := voices.filter(~evaluated)).height else voices)

    def noises(part: Literal["train", "test"]) -> list[str]:
        """Each file is as likely as any other, so files are repeated until both kinds have as many."""
        if set(bank().kinds) - set(PAPER_NOISES):
            experiment.note("Only the babble and the hvac noise are used, as in the paper.")
        babble, hvac = (bank().files(kind, part) for kind in PAPER_NOISES)
        each = math.lcm(len(babble), len(hvac))
        return babble * (each // len(babble)) + hvac * (each // len(hvac))

    seed, parts = experiment.settings.seed, [originals]
    clean = originals.filter(condition=ORIGINAL)
    roles = clean.select(source="id", roles=keeping_roles("plda", "enroll", "test"))
    parts.append(with_role(copies.drop("roles").join(roles, on="source"), "plda", "enroll", "test"))
    uses: dict[Literal["train", "test"], tuple[str, ...]] = {"train": ("plda", "enroll"), "test": ("test",)}
    for condition, snr_db in SNR_DB.items():
        lacking = clean.filter(~among("id", copies.filter(condition=condition)["source"]))
        for part, use in uses.items():
            if (rows := with_role(lacking, *use)).height:
                step = AddNoise(files=noises(part), snr_db=snr_db)
                parts.append(
                    derive(rows, f"{condition}-{part}", step, seed=seed, condition=condition, roles=keeping_roles(*use))
                )
    if telephone_tests.height:
        steps = Channel(), AddNoise(files=noises("test"), snr_db=6, snr_range_db=9, output_filter="mirs")
        parts.append(derive(telephone_tests, "telephone", *steps, seed=seed, condition=TELEPHONE, roles=["test"]))
        experiment.note(
            "The noisy telephone tests are simulated, in place of SRE12 condition 4: the test segments pass through "
            "a random handset response, noise at 6 to 15 dB and the modified IRS filter."
        )
    return concat(*parts)
