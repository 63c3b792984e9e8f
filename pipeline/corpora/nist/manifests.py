"""Giving each side its roles, as each paper divides the data, and writing the manifests."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from ....errors import InputError
from ...formats.quoting import examples
from ...formats.trials import write_trials
from ..manifest import write_manifest
from ..table import among, item_seeds, role_list
from . import keys
from .keys import INTERVIEW, TELEPHONE, Label, Trial
from .releases import Releases
from .segments import EARLY, labels_of_tests, merge, segment_table

HELD_OUT_SHARE = 0.3
"""Of each speaker's SRE08 and SRE10 recordings: Villalba's calibration set, and Rajan's tests."""

RAJAN, RAJAN_TRIALS, VILLALBA = "rajan2014.csv", "rajan2014-telephone.txt", "villalba2013.csv"
_COLUMNS = ("id", "path", "side", "speaker", "sex", "session", "recording", "condition", "roles")
_CORPUS, _KIND = pl.col("corpus"), pl.col("kind")


@dataclass
class Prepared:
    """The usable `sides` and speakers of each corpus, `notes` on what was left out, and how to run each recipe."""

    sides: dict[str, tuple[int, int]]
    notes: list[str]
    commands: list[list[str]] = field(default_factory=list)


def prepare_nist(
    roots: Sequence[Path | str],
    output: Path | str,
    *,
    speaker_list: Path | None = None,
    i4u: Path | None = None,
    details: Path | None = None,
    seed: int = 0,
) -> Prepared:
    """Do what `ivkit prepare nist` does: write the manifests of both paper recipes into the folder `output`."""
    output = Path(output)
    if taken := [name for name in (RAJAN, RAJAN_TRIALS, VILLALBA) if (output / name).exists()]:
        raise InputError(f"{output} already has {examples(taken)}. Choose another folder, or remove them.")
    releases = Releases([Path(root) for root in roots])
    targets = list(keys.sre12_targets(releases))
    key = next(reversed(releases.keys("nist_sre12_core_trial_key*.csv")), None)
    trials = list(keys.sre12_trials(key)) if key else []
    lists = keys.i4u_lists(i4u) if i4u else {}
    labels = merge(
        [
            targets,
            labels_of_tests(trials, {label.speaker: label.sex for label in targets}),
            keys.master_key(releases),
            keys.sre08(releases),
            keys.sre10(releases),
            keys.speaker_list(speaker_list) if speaker_list else [],
            [label for part in lists.values() for label in part],
            keys.fisher(releases),
            keys.switchboard(releases),
        ]
    )
    table, notes = segment_table(releases, labels, details)
    sizes = table.group_by("corpus").agg(pl.len(), pl.col("speaker").n_unique()).sort("corpus")
    prepared = Prepared({corpus: (sides, speakers) for corpus, sides, speakers in sizes.iter_rows()}, notes)
    table = _with_held_out(table, seed).with_columns(
        session="recording", target=among("speaker", {label.speaker for label in targets})
    )

    rajan = _rajan(table, lists, seed)
    telephone = _telephone_trials(rajan, table, trials)
    calls = table.filter(among("id", telephone["test"])).with_columns(role_list("test"), condition=pl.lit("sre12"))
    write_manifest(output / RAJAN, pl.concat([rajan, calls.select(_COLUMNS)]).sort("id"))
    prepared.commands.append(["ivkit", "run", "rajan2014", "--data", str(output / RAJAN)])
    if telephone.height:
        write_trials(output / RAJAN_TRIALS, telephone)
        prepared.commands[-1] += ["--set", f"rajan.telephone_trials={output / RAJAN_TRIALS}"]

    if key and table.filter(among("id", {trial.test.id for trial in trials})).height:
        write_manifest(output / VILLALBA, _villalba(table, trials, notes))
        command = ["ivkit", "run", "villalba2013", "--data", str(output / VILLALBA), "--set", f"villalba.key={key}"]
        prepared.commands.append(command)
    else:
        notes.append(
            "villalba2013 needs SRE12's audio, core trial key and target speaker tables, so it gets no manifest, "
            "and rajan2014 will simulate its noisy telephone tests."
        )
    return prepared


def _with_held_out(table: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Mark a share of each speaker's SRE08 and SRE10 recordings, which is never all of them."""
    late = _CORPUS.is_in(["sre08", "sre10"])
    lot = pl.when(late).then(item_seeds(table["recording"], seed))
    table = table.with_columns(turn=lot).with_columns(pl.col("turn").rank("dense").over("speaker"))
    wanted = (HELD_OUT_SHARE * pl.col("turn").max().over("speaker") + 0.5).floor()
    return table.with_columns(held_out=(pl.col("turn") <= wanted).fill_null(False))


def _rajan(table: pl.DataFrame, lists: dict[str, list[Label]], seed: int) -> pl.DataFrame:
    """Section 5.1: half of the speakers of each sex train PLDA, and the others are enrolled and tested."""
    if lists:
        enroll, test = (among("id", {label.side.id for label in lists[role]}) for role in ("enroll", "test"))
        table = table.with_columns(session="id", recording=None)  # I4U kept the recordings of its two lists apart.
    else:
        chosen = _CORPUS.is_in(["sre06", "sre08", "sre10"]) & (pl.col("target") | ~pl.col("target").any())
        enroll, test = chosen & ~pl.col("held_out"), chosen & pl.col("held_out")
    speakers = table.filter(enroll).select("speaker", "sex").unique().sort("speaker")
    speakers = speakers.with_columns(lot=item_seeds(speakers["speaker"], seed, "plda"))
    first_half = pl.col("lot").rank("ordinal").over("sex") <= (pl.len().over("sex") + 1) // 2
    plda = among("speaker", speakers.filter(first_half)["speaker"])
    evaluated = (enroll | test).any().over("speaker") & ~plda
    first_stages = ~evaluated & (_KIND == TELEPHONE)
    table = _with_roles(
        table,
        ubm=first_stages & _CORPUS.is_in(EARLY),
        extractor=first_stages & (_CORPUS.is_in(EARLY) | ~_CORPUS.str.starts_with("sre")),
        plda=plda & (enroll | test),
        enroll=evaluated & enroll,
        test=evaluated & test & ~enroll,
    )
    needs = {"ubm": "SRE04, SRE05 or SRE06", "test": "SRE08 or SRE10"}
    for role, corpora in needs.items():
        if table.filter(pl.col("roles").list.contains(role)).is_empty():
            raise InputError(
                f"No side can take the role {role}, which needs the audio and the keys of {corpora}. Add them: "
                "docs/nist.md lists the files. The keys of SRE04 to SRE06 are not in LDC's releases."
            )
    return table.with_columns(pl.col("recording").cast(pl.String), condition=pl.lit(None, pl.String)).select(_COLUMNS)


def _telephone_trials(rajan: pl.DataFrame, table: pl.DataFrame, trials: Sequence[Trial]) -> pl.DataFrame:
    """The trials of common condition 4 that claim one of the enrolled speakers."""
    rows = [(trial.model, trial.test.id, trial.target) for trial in trials if 4 in trial.conditions]
    listed = pl.DataFrame(rows, {"model": pl.String, "test": pl.String, "target": pl.Boolean}, orient="row")
    enrolled = rajan.filter(pl.col("roles").list.contains("enroll"))["speaker"]
    return listed.filter(among("model", enrolled), among("test", table["id"])).unique().sort("model", "test")


def _villalba(table: pl.DataFrame, trials: Sequence[Trial], notes: list[str]) -> pl.DataFrame:
    """Section 2: SRE04 to SRE10 train, enrol and calibrate, and SRE12 has the tests and the new targets."""
    tests = {number: {trial.test.id for trial in trials if number in trial.conditions} for number in range(1, 6)}
    test, added = among("id", set().union(*tests.values())), among("id", tests[3] | tests[4])
    if count := table.filter(added, pl.col("condition").is_null()).height:
        notes.append(
            f"The key gives no type or level for the noise in {count:,} SRE12 tests, so Villalba's Tables 6 to 8 "
            "will have gaps. --details can give them."
        )
    condition = pl.when(added).then(pl.lit("noise")).when(among("id", tests[5])).then(pl.lit("environment"))
    development = _CORPUS.str.starts_with("sre") & (_CORPUS != "sre12")
    table = _with_roles(
        table,
        train=development & ~pl.col("held_out"),
        calibration=pl.col("held_out"),
        enroll=pl.col("target") & ~pl.col("held_out") & ~test,
        test=test,
    )
    # SRE04's files have one channel. Elsewhere the other channel holds the other talker.
    reference = pl.when(_KIND == TELEPHONE).then(pl.lit("call")).otherwise(pl.lit(INTERVIEW))
    return table.with_columns(
        condition=pl.coalesce("condition", condition), reference=pl.when(_CORPUS != "sre04").then(reference)
    ).select(*_COLUMNS, "channel_type", "reference")


def _with_roles(table: pl.DataFrame, **roles: pl.Expr) -> pl.DataFrame:
    """The rows that have any of the roles."""
    held = pl.concat_list(pl.when(rows).then(pl.lit(role)) for role, rows in roles.items()).list.drop_nulls()
    return table.with_columns(roles=held).filter(pl.col("roles").list.len() > 0)
