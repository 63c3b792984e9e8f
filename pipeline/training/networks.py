"""The settings that suit a run with a pretrained network."""

from contextlib import suppress

import polars as pl

from ...errors import InputError
from ...features import audio_info
from ...plda.options import AUTOMATIC
from ..corpora import find_audio, sources
from ..corpora.source import Clip
from .experiment import Experiment
from .sizes import SAMPLED_ROWS


def suit_network(experiment: Experiment, table: pl.DataFrame) -> None:
    """Change the defaults that were made for i-vectors, if there is a network. The user's own choices stay."""
    if (network := experiment.network) is None:
        return
    # With few training speakers, the papers' back end makes twice the errors on a network's vectors.
    experiment.suggest({f"plda.{name}": "auto" for name in AUTOMATIC})
    if not experiment.settings.network.beside:
        noises = find_audio(experiment.noise)[:SAMPLED_ROWS] if experiment.noise else []
        rate = lowest_rate(table, *(Clip(str(path)) for path in noises))
        experiment.suggest({"features.sample_rate": min(rate or network.sample_rate, network.sample_rate)})
    if (rate := experiment.settings.features.sample_rate) < network.sample_rate:
        experiment.note(
            f"The network was made for audio at {network.sample_rate} Hz. With features.sample_rate={rate} it hears "
            f"only the band up to {rate // 2} Hz, in training and in use."
        )


def lowest_rate(table: pl.DataFrame, *others: Clip) -> int | None:
    """The lowest sample rate among some evenly spaced rows, in Hz. None if none of them can be read."""
    rows, rates = sources(table.sort("path").gather_every(-(-table.height // SAMPLED_ROWS))), []
    for clip in [*(source.origin[0] for source in rows), *others]:
        with suppress(InputError, OSError):  # The stage `features` names every unusable file at once.
            rates.append(audio_info(clip.open()).sample_rate)
    return min(rates, default=None)
