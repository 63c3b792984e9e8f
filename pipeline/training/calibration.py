"""The stage `calibration`: scores of speakers whom neither extractor nor scorer has heard, in many conditions."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ..corpora import TRAINING_ROLES, NoiseBank, among, code_digest, concat, is_frames, keeping_roles, with_role
from ..formats.digests import digest, digest_arrays
from ..model.calibration import Calibration
from ..model.reference import Reference
from ..model.scorers import BackendScorer, Scorer
from .conditions import in_conditions
from .fitting import CLEAN, DIFFERENT, SHARED, HeldOut, fit_calibration
from .held_out import Pairing, bounded_rows, folds, has_cross_session_targets, models_of
from .system import System

FOLDS = 3
FEW_SPEAKERS = 40
"""With fewer, the speakers are dealt into folds up to three times, so that more pairs of them meet."""

MAX_COPIES = 2400
MAX_TRIALS = 4000
"""Of each class and kind in each fold."""

BASIS = (
    "{speakers} training speakers, each scored by a system that was trained without them, as they were recorded"
    "{conditions}. Different speakers are of the same sex where the corpus gives it."
)


def calibrate(system: System) -> Calibration | None:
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
        trials = HeldOut.concat(list(held_out_trials(system, scorer)))
        speakers = bounded_rows(with_role(table, "calibration"), system.settings.seed)["speaker"].n_unique()
        conditions = " and in simulated channels, rooms and noises" * bool(trials and trials.kinds.any())
        basis = BASIS.format(speakers=speakers, conditions=conditions)
        calibration = trials and fit_calibration(trials, _reference(system, table), basis)
        return calibration.state() if calibration else {}

    with experiment.stage("calibration", enclosing=True):
        state = experiment.cached("calibration", inputs, compute)
    return Calibration.from_state(state) if state else None


def held_out_trials(system: System, scorer: Scorer) -> Iterator[HeldOut]:
    """The trials of each fold of speakers.

    An extractor fits its own training speakers so closely that their scores are unlike a stranger's, whichever back
    end gives them. So it is trained again without each fold, unless it has heard none of them.
    """
    table, seed = with_role(system.training.table, *TRAINING_ROLES), system.settings.seed
    rows = bounded_rows(with_role(table, "calibration"), seed)
    # A copy at another speed may pass for another speaker, but leaves with the one that it was made from.
    person = pl.col("source").replace_strict(dict(table["id", "speaker"].rows()), default=pl.col("speaker"))
    deals = min(3, max(1, FEW_SPEAKERS // max(1, rows["speaker"].n_unique()))) if system.retrains(rows) else 1
    groups = [held for deal in range(deals) for held in folds(rows, FOLDS, seed + deal)]
    group_of = {name: number for number, held in enumerate(folds(rows, FOLDS, seed)) for name in held}
    cross_session, noises = has_cross_session_targets(rows), _noises(system, rows) if groups else []
    chosen = scorer.backend.chosen if isinstance(scorer, BackendScorer) else {}
    for number, held in enumerate(groups):
        own, others = rows.filter(among("speaker", held)), ~person.is_in(held.implode())
        training = with_role(table, "plda").filter(others)
        if not 2 <= (speakers := training["speaker"].n_unique()) < training.height:
            continue  # Without this fold, nothing shows how speakers differ or vary.
        count = min(MAX_COPIES, 2 * rows.height) // len(groups) if noises else 0
        copies = in_conditions(
            own.filter(pl.col("reference").is_null()), count, noises, system.sample_rate, seed + number
        )
        rest = table.with_columns(roles=pl.when(others).then("roles").otherwise(keeping_roles("ubm")))
        fold = system.on(concat(rest, *copies), embed=[*with_role(rest, "plda", "cohort")["id"], *own["id"]])
        lda_dim = system.settings.plda.lda_dim and min(system.settings.plda.lda_dim, speakers - 1)
        model = fold.model(fold.scorer(training, lda_dim=lda_dim, **chosen))

        parts = [own, *(each.filter(among("id", fold.utterances["id"])) for each in copies)]
        condition = np.repeat(np.arange(len(parts)), [part.height for part in parts])
        tests = pl.concat(parts, how="diagonal_relaxed")
        models = models_of(own) + [[row] for row in range(own.height, tests.height)]
        pairing, known = Pairing.of(tests, models, cross_session=cross_session), condition[[m[0] for m in models], None]
        kinds = np.where(known != condition, DIFFERENT, np.where(known > 0, SHARED, CLEAN))
        pairs = pairing.sample([kinds == kind for kind in (CLEAN, SHARED, DIFFERENT)], MAX_TRIALS, seed)
        embedded = fold.embedded(tests)
        enrolled = model.enroll(embedded[np.concatenate(models)], [len(each) for each in models])
        yield HeldOut.of(
            model.scorer,
            enrolled,
            embedded,
            pairs,
            _reference(system, table.filter(others)),
            speakers=(tests["speaker"].gather([m[0] for m in models]), tests["speaker"]),
            group_of=group_of,
            kinds=kinds[pairs],
            conditions=condition[pairs[1]] * len(groups) + number,
        )


def _reference(system: System, table: pl.DataFrame) -> Reference:
    rows = with_role(table, "plda")
    plain = ~rows["source"].is_in(rows["id"].implode()).fill_null(False).to_numpy()
    return Reference.fit(system.measures(rows), plain, np.ones(rows.height, bool))


def _noises(system: System, rows: pl.DataFrame) -> list[str]:
    """Babble and ventilation to put the speakers in; none for frame features, which cannot be changed."""
    if any(map(is_frames, rows["path"])):
        return []
    rate, seed, inputs = system.sample_rate, system.settings.seed, {"speech": digest(system.digests(rows))}
    folder = system.experiment.made_audio(inputs | {"seed": seed}, lambda at: NoiseBank.simulate(at, rows, rate, seed))
    return sorted(str(path) for path in folder.rglob("*.*"))
