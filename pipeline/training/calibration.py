"""The stage `calibration`: scores of speakers whom neither extractor nor scorer has heard, in many conditions."""

from functools import partial

import numpy as np
import polars as pl

from ..corpora import TRAINING_ROLES, among, assign_roles, code_digest, concat, keeping_roles, with_role
from ..formats.digests import digest, digest_arrays
from ..model.calibration import GuardedCalibration
from ..model.reference import Reference
from ..model.scorers import Scorer
from .fitting import fit_calibration
from .folds import bounded_rows, has_cross_session_targets
from .held_out import Blind, HeldOut, held_out_trials
from .system import System

FEW_SPEAKERS, MAX_DEALS = 40, 3
"""With fewer, the speakers are dealt into folds several times."""

MAX_COPIES = 2400

BASIS = (
    "{speakers} training speakers, each scored by a system that was trained without them, as they were recorded"
    "{conditions}. Different speakers are of the same sex where the corpus gives it."
)


def calibrate(system: System) -> GuardedCalibration | None:
    """The calibration of `system.scorer()`, from the rows with the role `calibration`; None if they are too few."""
    experiment, scorer = system.experiment, system.scorer()
    table = with_role(system.training.table, *TRAINING_ROLES)
    labels = table.select("id", "speaker", "session", "sex", "source", "roles").rows()
    inputs = {
        **system.settings.flat("plda", "seed"),
        "system": system.fingerprint,
        "scorer": digest([digest_arrays(scorer.state()), system.own_scorer and code_digest(system.own_scorer)]),
        "training set": digest([labels, system.digests(table)]),
    }

    def compute() -> dict[str, np.ndarray]:
        if (trials := _trials(system, scorer, table)) is None:
            return {}
        conditions = " and in simulated channels, rooms and noises" if trials.kinds.any() else ""
        basis = BASIS.format(speakers=len(np.unique(trials.speakers)), conditions=conditions)
        calibration = fit_calibration(trials, _reference(system, table), basis)
        return calibration.state() if calibration else {}

    with experiment.stage("calibration", enclosing=True):
        state = experiment.cached("calibration", inputs, compute)
    return GuardedCalibration.from_state(state) if state else None


def _trials(system: System, scorer: Scorer, table: pl.DataFrame) -> HeldOut | None:
    rows = bounded_rows(with_role(table, "calibration"), system.settings.seed)
    deals = FEW_SPEAKERS // max(1, rows["speaker"].n_unique()) if system.retrains(rows) else 1
    return held_out_trials(
        assign_roles(rows, "enroll", "test"),
        partial(_trained_without, system, scorer, table),
        deals=min(MAX_DEALS, max(1, deals)),
        copies=min(MAX_COPIES, 2 * rows.height),
        cross_session=has_cross_session_targets(rows),
        sample_rate=system.sample_rate,
        seed=system.settings.seed,
    )


def _trained_without(
    system: System, scorer: Scorer, table: pl.DataFrame, held: pl.Series, tests: pl.DataFrame
) -> Blind | None:
    """An extractor fits its own training speakers so closely that their scores are unlike a stranger's, whichever back
    end gives them. So it is trained again without them, unless it has heard none of them. The UBM stays.
    """
    # A copy at another speed may pass for another speaker, but leaves with the one that it was made from.
    person = pl.col("source").replace_strict(dict(table["id", "speaker"].rows()), default=pl.col("speaker"))
    others = ~person.is_in(held.implode())
    training = with_role(table, "plda").filter(others)
    if not 2 <= (speakers := training["speaker"].n_unique()) < training.height:
        return None  # Nothing would show how speakers differ or vary.
    rest = table.with_columns(roles=pl.when(others).then("roles").otherwise(keeping_roles("ubm")))
    copies = assign_roles(tests.filter(~among("id", table["id"])))
    fold = system.on(concat(rest, copies), embed=[*with_role(rest, "plda", "cohort")["id"], *tests["id"]])
    lda_dim = system.settings.plda.lda_dim and min(system.settings.plda.lda_dim, speakers - 1)
    model = fold.model(fold.scorer(training, lda_dim=lda_dim, **scorer.chosen))
    usable = tests.filter(among("id", fold.utterances["id"]))
    return Blind(model, _reference(system, table.filter(others)), usable, fold.embedded(usable))


def _reference(system: System, table: pl.DataFrame) -> Reference:
    rows = with_role(table, "plda")
    plain = ~rows["source"].is_in(rows["id"].implode()).fill_null(False).to_numpy()
    return Reference.fit(system.measures(rows), plain, np.ones(rows.height, bool))
