"""A speaker-disjoint, cross-session protocol for a corpus that comes without one."""

from dataclasses import replace

import polars as pl

from ...errors import InputError
from ..formats.quoting import examples
from .corpus import Corpus, Protocol
from .overlap import overlap_notes
from .table import TRAINING_ROLES, adding_role, among, assign_roles, has_role, item_seeds, with_role
from .trials import make_trials, models_by, train_on_the_rest, with_protocol_roles

MIN_SPEAKERS = 4
MAX_EVALUATION_SPEAKERS = 250
MAX_UTTERANCES_PER_SPEAKER = 100
MAX_MODELS_PER_SPEAKER = 10
ENROLL_UTTERANCES = 5
MAX_NONTARGETS = 1_000_000
# Whose utterances take a training role that the corpus gives to none.
LENDERS = {
    "ubm": TRAINING_ROLES[1:],
    "extractor": ("ubm",),
    "plda": ("extractor",),
    "calibration": ("plda",),
    "cohort": ("plda",),
}
NO_SESSIONS = "Each utterance counts as its own session, so results may be optimistic"


def with_protocol(corpus: Corpus, seed: int = 0) -> Corpus:
    """The corpus with a protocol and every training role. What the corpus itself says is kept."""
    if corpus.protocol is None:
        corpus = _with_new_protocol(corpus, seed)
    table, notes = corpus.utterances, list(corpus.notes)
    if with_role(table, *TRAINING_ROLES).is_empty():
        raise InputError(
            f"all {table['speaker'].n_unique():,} speakers of the corpus are enrolled or tested, and none is left "
            "to train on. Add training speakers, or leave out the trials and roles to have the speakers split."
        )
    for role in TRAINING_ROLES:
        if with_role(table, role).is_empty():
            lender = LENDERS[role]
            table = table.with_columns(roles=adding_role(role, has_role(*lender)))
            notes.append(f"No utterance has the role {role}, so those for {' or '.join(lender)} take it.")
    return replace(corpus, utterances=table, notes=notes)


def _with_new_protocol(corpus: Corpus, seed: int) -> Corpus:
    table, notes, has_sessions = corpus.utterances, list(corpus.notes), corpus.has_sessions
    held_out = with_role(table, "enroll", "test")
    if held_out.is_empty() and with_role(table, *TRAINING_ROLES).height:
        held_out = table.filter(~has_role(*TRAINING_ROLES))

    # Training needs a speaker with several sessions as much as evaluation does.
    if has_sessions and (not len(_repeaters(held_out)) if held_out.height else len(_repeaters(table)) < 2):
        table, has_sessions = table.with_columns(session=pl.coalesce("source", "id")), False
        notes.append(f"Too few speakers have two sessions for trials across sessions. {NO_SESSIONS}.")
    if held_out.is_empty():
        table = assign_roles(table)
        held_out = table.filter(among("speaker", _evaluation_speakers(table, seed)))
    else:
        held_out = table.filter(among("id", held_out["id"]))
    if with_role(table, *TRAINING_ROLES).is_empty():
        table = train_on_the_rest(table.with_columns(roles=adding_role("test", among("id", held_out["id"]))))

    protocol = _pair(held_out, seed)
    table = with_protocol_roles(table, protocol)
    trials = protocol.trials
    notes.append(
        f"The protocol was made with seed {seed}: {with_role(table, *TRAINING_ROLES)['speaker'].n_unique():,} "
        f"speakers for training and {held_out['speaker'].n_unique():,} for evaluation, {len(protocol.enroll):,} "
        f"models, {trials.height:,} trials, {trials['target'].sum():,} of them targets."
    )
    return Corpus(table, protocol, notes + overlap_notes(table, protocol), corpus.kind, has_sessions)


def _repeaters(table: pl.DataFrame) -> pl.Series:
    """The speakers with more than one session."""
    return table.filter(pl.col("session").n_unique().over("speaker") > 1)["speaker"].unique()


def _evaluation_speakers(table: pl.DataFrame, seed: int) -> pl.Series:
    """A third of the speakers, with the sexes in proportion, and with at most half of those who can give targets."""
    speakers = table.group_by("speaker").agg(pl.col("sex").first()).sort("speaker")
    count, repeaters = speakers.height, _repeaters(table)
    if count < MIN_SPEAKERS:
        raise InputError(
            f"the corpus has {count} speakers ({examples(speakers['speaker'])}), but separate training and evaluation "
            f"need at least {MIN_SPEAKERS}. Add speakers; if these are not speakers, give the folder that holds them."
        )
    if len(repeaters) < 2:
        raise InputError(
            f"only {len(repeaters)} of the {count:,} speakers have more than one recording, but training and target "
            "trials each need such speakers. Add recordings, or list segments of them in a manifest."
        )
    wanted = min(
        max(3, round(count / 3)), max(2, count - MIN_SPEAKERS), MAX_EVALUATION_SPEAKERS
    )  # Calibration needs 4.
    lot, group = pl.col("lot"), ("sex", "repeats")
    speakers = speakers.with_columns(lot=item_seeds(speakers["speaker"], seed), repeats=among("speaker", repeaters))
    speakers = speakers.sort(((lot.rank("ordinal") - 0.5) / pl.len()).over(group), lot, "speaker")
    targets = speakers.filter("repeats").head(min(wanted, len(repeaters) // 2))
    return pl.concat([targets, speakers.filter(~pl.col("repeats")).head(wanted - targets.height)])["speaker"]


def _pair(table: pl.DataFrame, seed: int) -> Protocol:
    """One model per session, against the other sessions."""
    position = pl.int_range(pl.len())
    table = (
        assign_roles(table, "test")
        .with_columns(lot=item_seeds(table["session"], seed), turn=position.over("session"))
        .sort("turn", "lot", "id")  # Sessions take turns, so that the limit leaves as many of them as it can.
        .filter(position.over("speaker") < MAX_UTTERANCES_PER_SPEAKER)
        .sort("id")
    )
    enrolled = table.filter(
        pl.col("turn") < ENROLL_UTTERANCES, pl.col("lot").rank("dense").over("speaker") <= MAX_MODELS_PER_SPEAKER
    )
    enroll = models_by(enrolled, "session")
    for same_sex in (True, False):
        trials = make_trials(table, enroll, same_sex=same_sex, max_nontargets=MAX_NONTARGETS, seed=seed)
        if trials["target"].n_unique() == 2:
            return Protocol({model: enroll[model] for model in trials["model"].unique().sort()}, trials)
    raise InputError(
        f"the evaluation speakers ({examples(table['speaker'].unique().sort())}) give no "
        f"{'non-target' if trials['target'].any() else 'target'} trials. Hold out at least two speakers, "
        "one of them with two recordings."
    )
