"""Corpora: one table of utterances, a reader for each layout, protocols, and audio made on demand."""

from .corpus import Corpus, Protocol, drop_utterances
from .files import find_audio, utterance_id
from .layouts import read_corpus
from .manifest import write_manifest
from .noise import NoiseBank, talker_files
from .overlap import overlap_notes
from .protocol import NO_SESSIONS, with_protocol
from .segments import durations, join_utterances
from .source import Source, sources
from .synthetic import write_synthetic_corpus
from .table import (
    ROLES,
    SCHEMA,
    TRAINING_ROLES,
    adding_role,
    among,
    assign_roles,
    concat,
    has_role,
    item_seed,
    keeping_roles,
    make_table,
    role_list,
    with_role,
)
from .transforms import (
    AddNoise,
    BandLimit,
    Channel,
    Clipping,
    Codec,
    Conversation,
    Crop,
    Echo,
    Filter,
    Reverb,
    Speed,
    Step,
    Vocabulary,
    derive,
)
from .trials import make_trials, with_protocol_roles

__all__ = [
    "NO_SESSIONS",
    "ROLES",
    "SCHEMA",
    "TRAINING_ROLES",
    "AddNoise",
    "BandLimit",
    "Channel",
    "Clipping",
    "Codec",
    "Conversation",
    "Corpus",
    "Crop",
    "Echo",
    "Filter",
    "NoiseBank",
    "Protocol",
    "Reverb",
    "Source",
    "Speed",
    "Step",
    "Vocabulary",
    "adding_role",
    "among",
    "assign_roles",
    "concat",
    "derive",
    "drop_utterances",
    "durations",
    "find_audio",
    "has_role",
    "item_seed",
    "join_utterances",
    "keeping_roles",
    "make_table",
    "make_trials",
    "overlap_notes",
    "read_corpus",
    "role_list",
    "sources",
    "talker_files",
    "utterance_id",
    "with_protocol",
    "with_protocol_roles",
    "with_role",
    "write_manifest",
    "write_synthetic_corpus",
]
