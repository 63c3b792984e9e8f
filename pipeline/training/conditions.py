"""Simulated recording conditions, in which a calibration learns how scores go wrong.

Several speakers are put into each condition, with the very same filter, room and noise. So the calibration sees
strangers who share something that the training speech lacked, which is what makes a scorer overconfident.
"""

import numpy as np
import polars as pl

from .. import corpora
from ..corpora import Step, among, derive, item_seed

SPEAKERS_PER_CONDITION = 6
SECONDS = (2.0, 20.0)


def draw_condition(rng: np.random.Generator, sample_rate: int) -> list[Step]:
    """Up to three changes of a recording, in the order in which they would happen."""
    top_hz = sample_rate / 2
    phone_hz = min(top_hz, 4000)
    odds: list[tuple[Step, float]] = [
        (corpora.Speed(factor=1 + rng.choice([-1, 1]) * rng.uniform(0.05, 0.2)), 1.5),
        (corpora.Vocabulary(share=rng.uniform(0.25, 0.6)), 1),
        (corpora.Reverb(rt60_s=(0.2, 1.2)), 2),
        (corpora.Echo(), 1),
        (corpora.SyntheticNoise(kind="babble" if rng.random() < 0.5 else "hvac", snr_db=rng.uniform(0, 25)), 2),
        (corpora.SyntheticNoise(kind="tones", snr_db=rng.uniform(5, 30)), 1.5),
        (corpora.Channel(spread_db=rng.uniform(3, 15)), 1.5),
        (corpora.Dynamics(ratio=float(rng.choice([rng.uniform(0.1, 0.6), rng.uniform(1.5, 2.5)]))), 1),
        (corpora.Clipping(depth_db=(6, 24)), 0.7),
        (corpora.BandLimit(low_hz=(50, min(500, top_hz / 5)), high_hz=(0.6 * phone_hz, 0.98 * top_hz)), 1.5),
        (corpora.BandLimit(low_hz=(0, phone_hz / 6), high_hz=(phone_hz / 5, phone_hz), order=(1, 6)), 1.5),
        (corpora.Overdrive(drive_db=rng.uniform(-5, 20)), 1.5),
        (corpora.Hoarse(frame_ms=float(np.exp(rng.uniform(np.log(8), np.log(60))))), 0.7),
        (corpora.Aliasing(sample_rate=round(top_hz * rng.uniform(0.9, 1.6))), 0.5),
        (corpora.Codec(name=["mulaw", "gsm", "g726"]), 0.5),
    ]
    shares = np.array([share for _, share in odds])
    count = rng.choice(4, p=[0.1, 0.5, 0.25, 0.15])
    return [odds[at][0] for at in sorted(rng.choice(len(odds), count, replace=False, p=shares / shares.sum()))]


def in_conditions(rows: pl.DataFrame, count: int, sample_rate: int, seed: int) -> list[pl.DataFrame]:
    """About `count` copies of some of `rows`, of varied lengths, as one table for each condition.

    A condition has two utterances, from two sessions if there are two, of each of a few speakers of one sex.
    """
    people = rows.group_by("speaker").agg(pl.col("sex").min(), "id", "session").sort("speaker").rows()
    rng, copies = np.random.default_rng(seed), []
    for number in range(count // (2 * SPEAKERS_PER_CONDITION) if people else 0):
        sex = people[rng.integers(len(people))][1]
        alike = [person for person in people if person[1] == sex]
        alike = alike if len(alike) > 1 else people
        # Only speakers with several sessions give target trials, so they are drawn more often.
        odds = np.array([4.0 if len(set(sessions)) > 1 else 1.0 for *_, sessions in alike])
        names = []
        for at in rng.choice(len(alike), min(SPEAKERS_PER_CONDITION, len(alike)), replace=False, p=odds / odds.sum()):
            *_, ids, sessions = alike[at]
            first, *others = rng.permutation(len(ids)).tolist()
            others.sort(key=lambda other: sessions[other] == sessions[first])
            names += [ids[row] for row in (first, *others[:1])]
        chosen, tag = rows.filter(among("id", names)), f"condition{number}"
        crop = corpora.Crop(seconds=float(np.exp(rng.uniform(*np.log(SECONDS)))))
        steps = [crop, *draw_condition(rng, sample_rate)]
        # A step draws its filter or room for each session, so for that moment all the rows are given the same one.
        copy = derive(chosen.with_columns(session=pl.lit(tag)), tag, *steps, seed=item_seed(seed, number))
        copies.append(copy.with_columns(session=chosen.sort(pl.col("id") + f"-{tag}")["session"]))
    return copies
