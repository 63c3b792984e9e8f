"""The test conditions of SRE12 as columns of the utterance table, and noise added as Villalba et al. (2013) add it."""

import polars as pl

from ivkit.pipeline.corpora import AddNoise, NoiseBank, concat, derive, with_role

CHANNEL_TYPES = ("telephone", "microphone")
LEVELS_DB = (15, 6)
NOISE_LEVELS = 1 + len(LEVELS_DB)
CLEAN, ENVIRONMENT, UNKNOWN_NOISE = "clean", "environment", "noise"
CONDITION = rf"^({CLEAN}|{ENVIRONMENT}|{UNKNOWN_NOISE}|[a-z]+-(?:{'|'.join(map(str, LEVELS_DB))}))$"
"""What the column `condition` holds: clean, environment, an added noise with its SNR (babble-15), or just noise."""

DETS = {
    "det1": "interview",
    "det2": "telephone",
    "det3": "interview, added noise",
    "det4": "telephone, added noise",
    "det5": "telephone, noisy environment",
}
"""SRE12's common conditions."""


def with_conditions(table: pl.DataFrame) -> pl.DataFrame:
    """Add `noise`, `snr_db` (0 if none was added, null if unknown), `det`, and multi-channel PLDA's `channel`."""
    microphone, condition = pl.col("channel_type") == "microphone", pl.col("condition")
    added = ~condition.is_in([CLEAN, ENVIRONMENT])
    snr_db = pl.when(added).then(condition.str.extract(r"(\d+)$").cast(int)).otherwise(0)
    level = snr_db.fill_null(0).replace_strict((0, *LEVELS_DB), range(NOISE_LEVELS), return_dtype=pl.Int64)
    det = pl.when(condition != ENVIRONMENT).then(2 - microphone.cast(int) + 2 * added.cast(int))
    return table.with_columns(
        noise=condition.str.extract("^([a-z]+)"),
        snr_db=snr_db,
        det="det" + det.when(~microphone).then(5).cast(pl.String),
        channel=NOISE_LEVELS * microphone.cast(int) + level,
    )


def noisy_copies(table: pl.DataFrame, noise: str, files: list[str], seed: int) -> pl.DataFrame:
    """Each row at 15 and at 6 dB, by psophometric levels. Noise on a call passes through the telephone band first."""
    copies = []
    for channel_type, band in zip(CHANNEL_TYPES, ("g712", None), strict=True):
        for snr_db in LEVELS_DB:
            step = AddNoise(files=files, snr_db=snr_db, weighting="psophometric", meter="detector", noise_filter=band)
            rows, condition = table.filter(channel_type=channel_type), f"{noise}-{snr_db}"
            copies.append(derive(rows, condition, step, seed=seed, condition=condition))
    return concat(*copies)


def development_copies(table: pl.DataFrame, bank: NoiseBank, seed: int) -> pl.DataFrame:
    """Noisy copies of the training and calibration rows, each with a babble or an HVAC recording.

    The two parts take turns at the bank's training recordings, so that they share none unless there is only one.
    """
    copies = []
    for turn, role in enumerate(("plda", "calibration")):
        recordings = (bank.files(kind, "train") for kind in ("babble", "hvac"))
        files = [file for kind in recordings for file in kind[turn::2] or kind]
        copies.append(noisy_copies(with_role(table, role), "noise", files, seed).with_columns(roles=pl.lit([role])))
    return concat(*copies)
