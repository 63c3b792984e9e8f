"""Audio in, frame features out: the front end, speech detection, noise addition and synthetic speech."""

from .audio import AUDIO_SUFFIXES, AudioInfo, audio_info, read_audio, resample
from .degrade.codecs import CODECS, CodecName, apply_codec
from .degrade.filters import FILTERS, FilterName, apply_filter
from .degrade.level import active_level
from .degrade.mixing import Meter, Mixture, add_noise
from .degrade.noises import mix_babble, synthesize_hvac
from .degrade.perturbation import change_speed, clip_peaks, limit_band, random_channel, reverberate
from .degrade.scenes import OTHER_SHARE, simulate_call, simulate_interview
from .deltas import add_deltas
from .filterbanks import FilterBanks
from .front_end import Cepstra, FrontEnd
from .normalization import warp
from .presence import keep_speech, require_speech
from .quality import signal_quality
from .rasta import rasta_filter
from .talkers import remove_crosstalk, remove_interviewer
from .voices import synthesize_utterance

__all__ = [
    "AUDIO_SUFFIXES",
    "CODECS",
    "FILTERS",
    "OTHER_SHARE",
    "AudioInfo",
    "Cepstra",
    "CodecName",
    "FilterBanks",
    "FilterName",
    "FrontEnd",
    "Meter",
    "Mixture",
    "active_level",
    "add_deltas",
    "add_noise",
    "apply_codec",
    "apply_filter",
    "audio_info",
    "change_speed",
    "clip_peaks",
    "keep_speech",
    "limit_band",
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
    "simulate_call",
    "simulate_interview",
    "synthesize_hvac",
    "synthesize_utterance",
    "warp",
]
