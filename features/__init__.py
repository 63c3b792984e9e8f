"""Audio in, frame features out: the front end, speech detection, noise addition and synthetic speech."""

from .audio import AUDIO_SUFFIXES, AudioInfo, audio_info, read_audio, resample
from .deltas import add_deltas
from .filterbanks import FilterBanks
from .filters import FILTERS, FilterName, apply_filter
from .front_end import Cepstra, FrontEnd
from .level import active_level
from .mixing import Meter, Mixture, add_noise
from .noises import mix_babble, synthesize_hvac
from .normalization import warp
from .perturbation import change_speed, random_channel, reverberate
from .presence import keep_speech, require_speech
from .quality import signal_quality
from .rasta import rasta_filter
from .talkers import remove_crosstalk, remove_interviewer
from .voices import synthesize_utterance

__all__ = [
    "AUDIO_SUFFIXES",
    "FILTERS",
    "AudioInfo",
    "Cepstra",
    "FilterBanks",
    "FilterName",
    "FrontEnd",
    "Meter",
    "Mixture",
    "active_level",
    "add_deltas",
    "add_noise",
    "apply_filter",
    "audio_info",
    "change_speed",
    "keep_speech",
    "mix_babble",
    "random_channel",
    "rasta_filter",
    "read_audio",
    "remove_crosstalk",
    "remove_interviewer",
    "require_speech",
    "resample",
    "reverberate",
    "signal_quality",
    "synthesize_hvac",
    "synthesize_utterance",
    "warp",
]
