"""Corpora: one table of utterances, a reader for each layout, protocols, and audio made on demand."""

from .code_digest import code_digest
from .corpus import Corpus, Protocol, drop_utterances
from .files import find_audio, utterance_id
from .layouts import corpus_reader, read_corpus
from .locations import is_frames
from .manifest import write_manifest
from .noise import NoiseBank, talker_files
from .overlap import overlap_notes
from .protocol import NO_SESSIONS, with_protocol
from .segments import durations, join_utterances
from .source import Source, sources
from .step import Step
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
    item_seeds,
    keeping_roles,
    make_table,
    role_list,
    with_role,
)
from .transforms import (
    AddNoise,
    Aliasing,
    BandLimit,
    Channel,
    Clipping,
    Codec,
    Conversation,
    Crop,
    Dynamics,
    Echo,
    Filter,
    Hoarse,
    Overdrive,
    Reverb,
    Speed,
    SyntheticNoise,
    Vocabulary,
    derive,
)
from .trials import make_trials, with_protocol_roles
from .utterances import read_utterances

__all__ = [
    "NO_SESSIONS",
    "ROLES",
    "SCHEMA",
    "TRAINING_ROLES",
    "AddNoise",
    "Aliasing",
    "BandLimit",
    "Channel",
    "Clipping",
    "Codec",
    "Conversation",
    "Corpus",
    "Crop",
    "Dynamics",
    "Echo",
    "Filter",
    "Hoarse",
    "NoiseBank",
    "Overdrive",
    "Protocol",
    "Reverb",
    "Source",
    "Speed",
    "Step",
    "SyntheticNoise",
    "Vocabulary",
    "adding_role",
    "among",
    "assign_roles",
    "code_digest",
    "concat",
    "corpus_reader",
    "derive",
    "drop_utterances",
    "durations",
    "find_audio",
    "has_role",
    "is_frames",
    "item_seed",
    "item_seeds",
    "join_utterances",
    "keeping_roles",
    "make_table",
    "make_trials",
    "overlap_notes",
    "read_corpus",
    "read_utterances",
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
