"""The data of Villalba et al. (2013, section 2): from a manifest with channel types, or else simulated."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ivkit.errors import InputError
from ivkit.pipeline import Experiment, System, examples, paper_noise
from ivkit.pipeline.corpora import among, concat, has_role, sources, with_role

from .conditions import CLEAN, CONDITION, UNKNOWN_NOISE, development_copies, with_conditions
from .key import Key, read_key
from .simulation import simulate

PAPER_LONGEST_S, SIMULATED_LONGEST_S = 300.0, 30.0
DURATION_SHARES = (1, 1 / 3, 1 / 10)
# The paper's duration classes part at 25 and 100 s of speech. A talker fills half of a real call, and 3/4 of ours.
PAPER_EDGE_SHARES, SIMULATED_EDGE_SHARES = (1 / 12, 1 / 3), (1 / 8, 3 / 8)
SIMULATED = (
    "Telephone and microphone channels, interviews and noisy environments are simulated, and tests last {:.3g}, {:.3g} "
    "and {:.3g} s. The figures are not comparable with the published ones; only their trends are."
)
_PARTS = {"plda": "training", "enroll": "enrolment", "calibration": "calibration", "test": "test"}


@dataclass(frozen=True)
class Data:
    """`utterances` has roles and the columns of `with_conditions`. `source` describes it under each table.

    Tests count as the nearest of `durations_s`, and calibration classes them by seconds of speech at `speech_edges_s`.
    """

    utterances: pl.DataFrame
    durations_s: list[float]
    speech_edges_s: list[float]
    source: str
    simulated: bool
    key: Key | None


def load_data(experiment: Experiment, longest_s: float | None, key_file: str | None = None) -> Data:
    """The corpus at `--data` as the paper's training, enrolment, calibration and evaluation sets."""
    corpus = experiment.corpus()
    table, simulated = corpus.utterances, not corpus.utterances["channel_type"].count()
    if frames := next((source for source in sources(table) if source.is_frames), None):
        raise InputError(f"{frames.path} holds frame features, but quality measures and added noise need audio.")
    if simulated and not corpus.has_sessions:
        raise InputError("The corpus names no sessions, and this recipe's trials cross them. Add a session column.")
    if not System(experiment, table).uses_ivectors:
        raise InputError(
            "This recipe needs i-vectors, since it detects noise with their UBM. Set plda.scorer=plda, and use a "
            "network only with network.beside=true."
        )
    if simulated and key_file:
        raise InputError(
            "villalba.key names NIST's trials, but the corpus has no channel types. Give SRE12's manifest."
        )
    for note in corpus.notes:  # The others are about the corpus's own protocol, which is not used.
        if corpus.kind == "librispeech" or corpus.protocol is None:
            experiment.note(note)
    longest_s = longest_s or (SIMULATED_LONGEST_S if simulated else PAPER_LONGEST_S)
    durations_s = [longest_s * share for share in DURATION_SHARES]
    if simulated:
        experiment.note(SIMULATED.format(*durations_s))
        table = simulate(experiment, table, durations_s)
    else:
        table = _from_manifest(experiment, table)
    _require_sets(table)
    key = read_key(Path(key_file), table) if key_file else None
    if key and key.dropped:
        experiment.note(
            f"{key.dropped:,} trials of the key's common conditions are left out, because the manifest lacks their "
            "model or test. The results are not those of the full evaluation."
        )
    if not (simulated or key):
        experiment.note("Every model meets every test of its sex. For NIST's own trials, set villalba.key.")
    # The UBM and the extractor learn from clean telephone speech alone.
    first_stages = has_role("plda") & (pl.col("channel_type") == "telephone") & (pl.col("condition") == CLEAN)
    roles = pl.when(first_stages).then(pl.concat_list(pl.lit(["ubm", "extractor"]), "roles")).otherwise("roles")
    trials = ", with simulated channels" if simulated else ""
    if key_file:
        trials = f", on the trials of {Path(key_file).name}"
    name = "LibriSpeech" if corpus.kind == "librispeech" else experiment.data and experiment.data.name
    return Data(
        with_conditions(table.with_columns(roles=roles)),
        durations_s,
        [longest_s * share for share in (SIMULATED_EDGE_SHARES if simulated else PAPER_EDGE_SHARES)],
        f"{name}{trials}.",
        simulated,
        key,
    )


def _from_manifest(experiment: Experiment, table: pl.DataFrame) -> pl.DataFrame:
    """The rows that have a role, checked, and noisy copies for development unless the manifest has its own."""
    # The word `train` stands for every training role, `calibration` among them.
    kept = {role: has_role(role) for role in _PARTS} | {"calibration": has_role("calibration") & ~has_role("plda")}
    condition = pl.col("condition").str.to_lowercase().str.replace(r"[-_ ]*0*(\d+) *(db)?$", "-${1}").fill_null(CLEAN)
    table = table.with_columns(
        roles=pl.concat_list(pl.when(held).then(pl.lit(role)) for role, held in kept.items()).list.drop_nulls(),
        condition=condition,
    )
    if unused := table.height - with_role(table, *_PARTS).height:
        experiment.note(
            f"{unused:,} rows have none of the roles train, enroll, calibration and test, and are not used."
        )
    table = with_role(table, *_PARTS)

    def refuse(wrong: pl.Expr, problem: str) -> None:
        if len(names := table.filter(wrong)["id"]):
            raise InputError(f"{experiment.data}: {len(names):,} rows ({examples(names)}) {problem}.")

    refuse(pl.col("channel_type").is_null(), "have no channel_type. Write telephone or microphone")
    refuse(
        ~pl.col("condition").str.contains(CONDITION),
        "have a condition that is not understood. Write clean, environment, or a noise at 15 or 6 dB, as in babble-15",
    )
    refuse(
        has_role("enroll") & pl.col("condition").str.contains("-"),
        "enrol with added noise, which the paper's lists never do. Remove that role from them",
    )
    refuse(
        has_role("plda", "enroll", "calibration") & (pl.col("condition") == UNKNOWN_NOISE),
        "have added noise of an unknown level, which only tests may have. Give the level, as in babble-15",
    )
    for role, others in (("test", ("plda", "enroll", "calibration")), ("calibration", ("plda", "enroll"))):
        uses = " or ".join(_PARTS[other] for other in others)
        for column in ("session", "recording"):
            refuse(
                has_role(role) & pl.col(column).is_not_null() & has_role(*others).any().over("speaker", column),
                f"have the role {role}, but their {column} also serves for {uses}, "
                f"which would flatter the results. Keep each {column} in one part",
            )
    development = with_role(table, "plda", "calibration")
    if development.is_empty() or development["condition"].str.contains("-").any():
        return table
    clean = development.filter(condition=CLEAN)
    bank = paper_noise(experiment, with_role(clean, "plda"))
    return concat(table, development_copies(clean, bank, experiment.settings.seed))


def _require_sets(table: pl.DataFrame) -> None:
    """Refuse, before any audio is processed, data that could not be calibrated or scored."""
    for (sex,), rows in table.sort("sex").group_by("sex", maintain_order=True):
        who = f"of the sex '{sex}'" if sex else "of unknown sex"
        training, enrolled = with_role(rows, "plda"), with_role(rows, "enroll")
        old = enrolled.filter(among("speaker", training["speaker"]))["speaker"].unique()
        for role in ("calibration", "test"):
            if (count := with_role(rows, role).filter(among("speaker", old))["speaker"].n_unique()) < 2:
                raise InputError(
                    f"{count} speakers {who} are old targets with {role} speech, and at least 2 are needed. An old "
                    "target has rows for training and enrolment, and in two more sessions for calibration and test."
                )
        if training["speaker"].n_unique() < 3:
            raise InputError(f"Only 2 speakers {who} train PLDA, and calibration leaves one out in turn. Add one more.")
        if lacking := set(with_role(rows, *_PARTS)["channel_type"]) - set(
            with_role(rows, "calibration")["channel_type"]
        ):
            raise InputError(f"There is {lacking.pop()} speech {who}, but none with the role calibration. Add some.")
        if lacking := {"telephone", *rows["channel_type"]} - set(training.filter(condition=CLEAN)["channel_type"]):
            raise InputError(f"There is no clean {min(lacking)} speech {who} for training. Add some.")
