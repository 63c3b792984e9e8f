"""The protocol of Rajan et al. (2014): a corpus's own, or the closest that can be built from its sessions."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from ivkit.errors import InputError
from ivkit.pipeline import Experiment, read_trials
from ivkit.pipeline.corpora import (
    NO_SESSIONS,
    Protocol,
    adding_role,
    among,
    assign_roles,
    concat,
    item_seed,
    join_utterances,
    make_trials,
    role_list,
    with_protocol,
    with_protocol_roles,
    with_role,
)
from ivkit.recipes.published_training import train_as_published

from .noisy_versions import ORIGINAL, TELEPHONE, split_copies, with_noisy_versions

MAX_ENROLL_SEGMENTS = 36  # The paper's 108, without the noisy copies.
MAX_MODELS_PER_SPEAKER = 5
MAX_NONTARGETS = 3_000_000  # The paper's nine million, without the noisy copies.
TARGET_SPEAKERS = {"m": 381, "f": 577, None: 958}
OPEN_CORPORA = {"librispeech": "LibriSpeech", "voxceleb": "VoxCeleb"}
"""Their own protocols do not vary the enrolment, so they get ours."""
GROUP_NAMES = {"m": "Male", "f": "Female"}


@dataclass(frozen=True)
class Design:
    """`utterances` has every version of every utterance, while `protocol` names only the originals.

    `groups` has the rows of each column of results, and `focus` names the group of Table 3 and Figure 3.
    `candidates` has the originals from which Figure 3 draws each model's enrolment. `source` describes the data.
    """

    utterances: pl.DataFrame
    protocol: Protocol
    candidates: dict[str, list[str]]
    groups: dict[str, pl.Expr]
    focus: str
    source: str


def design_protocol(
    experiment: Experiment, segment_seconds: float, telephone_trials: str = "", *, pool_sexes: bool = False
) -> Design:
    """The design for the corpus at `--data`. It depends on no setting that only chooses or scores tables."""
    if not experiment.settings.plda.uses_vectors:
        raise InputError("This recipe compares ways to score i-vectors, so plda.scorer cannot be gmm-ubm. Use plda.")
    given, seed = experiment.corpus(), experiment.settings.seed
    originals, copies = split_copies(given.utterances)
    corpus = with_protocol(replace(given, utterances=originals), seed)
    table = _with_more_targets(corpus.utterances, seed) if given.kind in OPEN_CORPORA else corpus.utterances
    evaluated, own_lists = with_role(table, "enroll", "test"), given.kind not in OPEN_CORPORA and given.protocol
    train_as_published(experiment, table, papers_data=bool(own_lists), pooled=pool_sexes)
    sexes = set(evaluated["sex"])
    groups = {name: pl.col("sex") == sex for sex, name in GROUP_NAMES.items() if sex in sexes}
    groups = {"All": pl.lit(True)} if None in sexes else groups
    focus = "Female" if "Female" in groups else next(iter(groups))

    if own_lists:
        protocol, candidates, notes = own_lists, own_lists.enroll, corpus.notes
        source = "The corpus's own enrolment and test segments."
    else:
        segments = join_utterances(assign_roles(evaluated, "test"), segment_seconds, "joined")
        protocol, sessions = _hold_out_sessions(segments, seed)
        # There are too few long segments for Figure 3, so it draws from the utterances that they were joined from.
        short = evaluated.filter(groups[focus], condition=ORIGINAL)
        by_session = dict(short.group_by("session").agg("id").iter_rows())
        candidates = {
            model: names
            for model, enrolled in sessions.items()
            if (names := [name for session in enrolled for name in by_session.get(session, ())])
        }
        drawn = among("id", {name for names in candidates.values() for name in names})
        table = with_protocol_roles(concat(table, segments), protocol).with_columns(roles=adding_role("enroll", drawn))
        notes = [note for note in given.notes if not note.startswith("The trials are those of")]
        if given.has_sessions and not corpus.has_sessions:
            notes.append(f"{NO_SESSIONS}.")
        name = OPEN_CORPORA.get(given.kind, "This corpus")
        source = f"{name}, in segments of about {segment_seconds:g} s." if segment_seconds else f"{name}."
        notes.append(
            "The protocol is ours, not the paper's I4U lists: each model is enrolled on some of a speaker's sessions "
            "and tested on another. Compare the trends with the published ones, not the error rates."
        )
    for note in notes:
        experiment.note(note)

    table = with_role(table, "ubm", "extractor", "plda", "cohort", "enroll", "test")
    tests = with_role(table, "test")
    real_telephone = tests.filter(condition=TELEPHONE)["id"]
    if telephone_trials:
        protocol = _only_listed(protocol, real_telephone, Path(telephone_trials))
    table = with_noisy_versions(experiment, table, copies, tests.clear() if len(real_telephone) else tests)
    return Design(table, protocol, candidates, groups, focus, source)


def _with_more_targets(table: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Evaluate training speakers who have several sessions, until as many are evaluated as trained on, as in the paper.

    The intervals come from resampling the evaluated speakers, so more training speakers alone would not narrow them.
    """
    evaluated, moved = set(with_role(table, "enroll", "test")["speaker"]), []
    for (sex,), rows in table.group_by("sex"):
        speakers = set(rows["speaker"])
        wanted = min(len(speakers) // 2, TARGET_SPEAKERS[sex]) - len(speakers & evaluated)
        repeaters = set(rows.filter(pl.col("session").n_unique().over("speaker") > 1)["speaker"]) - evaluated
        spare = sorted(repeaters, key=lambda speaker: (item_seed(seed, speaker), speaker))
        moved += spare[: max(0, min(wanted, len(spare) // 2))]  # PLDA needs such speakers too.
    held_out = among("speaker", evaluated.union(moved))
    return table.with_columns(roles=pl.when(held_out).then(role_list("test")).otherwise("roles"))


def _hold_out_sessions(segments: pl.DataFrame, seed: int) -> tuple[Protocol, dict[str, list[str]]]:
    """A model for each session of a speaker, enrolled on the others; and the sessions of each model with targets.

    So a test segment meets one model of its speaker, as in the paper. There too, some speakers are only enrolled.
    """
    enroll, sessions, tested = {}, {}, []
    for (speaker,), rows in segments.filter(condition=ORIGINAL).group_by("speaker", maintain_order=True):
        by_session = dict(rows.group_by("session").agg("id").sort("session").iter_rows())
        for number, held_out in enumerate(list(by_session)[:MAX_MODELS_PER_SPEAKER], 1):
            model, others = f"{speaker}/{number}", [session for session in by_session if session != held_out]
            random = np.random.default_rng(item_seed(seed, model))
            enroll[model] = _spread([by_session[session] for session in others or [held_out]], random)
            if others:
                tested.append(held_out)
                sessions[model] = sorted(set(rows.filter(among("id", enroll[model]))["session"]))
    tests = among("session", tested) | (pl.col("condition") == TELEPHONE)
    segments = assign_roles(segments).with_columns(roles=adding_role("test", tests))
    return Protocol(enroll, make_trials(segments, enroll, max_nontargets=MAX_NONTARGETS, seed=seed)), sessions


def _spread(sessions: list[list[str]], random: np.random.Generator) -> list[str]:
    """A random number of segments, from one in each session to all, with the sessions taking turns."""
    turns = [
        (turn, name) for names in sessions for turn, name in zip(random.permutation(len(names)), names, strict=True)
    ]
    most = min(len(turns), MAX_ENROLL_SEGMENTS)
    return sorted(name for _, name in sorted(turns)[: random.integers(min(len(sessions), most), most + 1)])


def _only_listed(protocol: Protocol, telephone_tests: pl.Series, path: Path) -> Protocol:
    """The protocol with only those trials of the telephone tests that the list at `path` has."""
    listed = read_trials(path).select(pl.col("model", "test").cast(pl.String))
    telephone = among("test", telephone_tests)
    kept = protocol.trials.filter(telephone).join(listed, on=["model", "test"], how="semi", maintain_order="left")
    if kept["target"].n_unique() < 2:
        raise InputError(
            f"{path} has no target or no non-target trial between the manifest's models and its tests of the condition "
            f"{TELEPHONE}. Name models by the manifest's speaker or model column, and tests by its id column."
        )
    return Protocol(protocol.enroll, pl.concat([protocol.trials.filter(~telephone), kept]))
