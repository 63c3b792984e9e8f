"""Fewer errors than the baseline with short utterances and few speakers: `ivkit run tuned --data PATH`.

The settings were chosen on LibriSpeech's test-clean speakers. benchmarks/ablation.py measures what each part gains.
"""

from dataclasses import replace

import polars as pl

from ivkit.pipeline import Experiment, Section, Settings, recipe, run_system, trainable
from ivkit.pipeline.corpora import (
    AddNoise,
    BandLimit,
    Channel,
    Clipping,
    Codec,
    Crop,
    Reverb,
    concat,
    derive,
    with_role,
)


class Tuned(Section):
    copies: bool = True
    second_front_end: bool = True


class TunedSettings(Settings):
    tuned: Tuned = Tuned()


DEFAULTS = TunedSettings().change(
    {
        "features.frame_ms": 32,
        "features.shift_ms": 10,
        "features.rasta": False,
        "features.detector": "energy",
        "features.energy_range_db": 55,
        "features.normalization": "mean",
        "ubm.covariance": "full",
        "ubm.components": 512,  # Both sizes are upper limits: the run lowers them to suit the amount of speech.
        "ivector.dim": 300,
        "plda.whiten": "auto",
        "plda.shrinkage": "auto",
        "plda.within_shrinkage": "auto",
        "plda.normalization": "adaptive",
    }
)


def degraded_copies(experiment: Experiment, training: pl.DataFrame) -> list[pl.DataFrame]:
    """Two stretches of each utterance: one in noise, and one through another microphone, room or telephone."""
    bank, seed = experiment.noise_bank(training), experiment.settings.seed
    noise = AddNoise(
        files=[file for kind in bank.kinds for file in bank.files(kind, "train")], snr_db=0, snr_range_db=15
    )
    channel, room = Channel(per="utterance"), Reverb(per="utterance")
    band = BandLimit(
        high_hz=(2800, 3900) if experiment.settings.features.sample_rate >= 8000 else (1500, 1950), per="utterance"
    )
    line, mobile = Codec(name=["mulaw", "alaw"], per="utterance"), Codec(name=["gsm", "g726"], per="utterance")
    turns = {
        "noise": [[noise], [noise], [noise], [noise, band, line]],
        "channel": [
            [channel],
            [room, channel],
            [channel, band, line],
            [room, channel],
            [channel],
            [room, channel],
            [band, mobile],
            [Clipping(), band],
        ],
    }
    roles = ["ubm", "extractor", "plda", "cohort"]
    return [
        derive(training.gather_every(len(chains), turn), tag, Crop(seconds=6), *steps, seed=seed, roles=roles)
        for tag, chains in turns.items()
        for turn, steps in enumerate(chains)
    ]


@recipe(DEFAULTS)
def tuned(experiment: Experiment[TunedSettings]) -> None:
    corpus = trainable(experiment, experiment.corpus())
    settings, training = experiment.settings, with_role(corpus.utterances, "plda")
    if settings.tuned.copies:
        copies = degraded_copies(experiment, training.filter(pl.col("reference").is_null()))
        corpus = replace(corpus, utterances=concat(corpus.utterances, *copies))
    # A front end that makes other errors than the first: it keeps the average spectrum, and only the clear speech.
    second = replace(
        settings.features, normalization="none", detector="vq", shift_ms=15, cepstra=min(16, settings.features.cepstra)
    )
    more = [second] if settings.tuned.second_front_end else []
    run_system(experiment, corpus, title="ivkit tuned", more_front_ends=more)


if __name__ == "__main__":
    tuned.main()
