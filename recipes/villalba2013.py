"""The I3A system for NIST SRE12 and its analysis (Villalba et al., 2013): `ivkit run villalba2013 --data PATH`."""

from functools import partial
from itertools import product

from pydantic import Field

from ivkit.pipeline import Experiment, Section, Settings, publish, recipe, systems_by_sex
from ivkit.pipeline.reports import Numbers
from ivkit.recipes.published_training import train_as_published
from ivkit.recipes.villalba.calibration import SCHEMES
from ivkit.recipes.villalba.classifiers import CLASSIFIERS, CLEAN_SPLDA, GRID, LISTS, Variant
from ivkit.recipes.villalba.conditions import CHANNEL_TYPES, DETS, LEVELS_DB
from ivkit.recipes.villalba.findings import Findings, det_figure
from ivkit.recipes.villalba.protocol import load_data
from ivkit.recipes.villalba.published import DETECTION, FAIRLY_CALIBRATED, WELL_CALIBRATED
from ivkit.recipes.villalba.sizes import data_sizes
from ivkit.recipes.villalba.study import Cell, Study


class VillalbaOptions(Section):
    """`key` is NIST's trial key for SRE12. `longest_s` is the longest test: by default 300 s, or 30 s if simulated."""

    key: str | None = None
    pool_sexes: bool = False
    longest_s: float | None = Field(default=None, ge=1, le=3600)
    calibration_prior: float = Field(default=0.0055, gt=0, lt=1)


class VillalbaSettings(Settings):
    villalba: VillalbaOptions = VillalbaOptions()


PAPER = {
    "features.frame_ms": 25,
    "features.shift_ms": 10,
    "features.rasta": False,
    "features.detector": "ltsd",
    "features.normalization": "warp",
    "ubm.components": 2048,
    "ubm.covariance": "full",
    "ivector.dim": 600,
    "plda.reduce_dim": 400,
}
MULTICHANNEL = CLASSIFIERS[1:]
CLEAN_DETS, NOISY_DETS = ("det1", "det2"), ("det3", "det4", "det5")


def classifiers_and_lists(study: Study, found: Findings) -> None:
    """Section 4.2, Table 1."""
    primary = study.results(*(Variant("AllLDCID", classifier, "iv-scal") for classifier in MULTICHANNEL))
    fusion = study.results(*(Variant(*choice, "iv-avg") for choice in product(LISTS, CLASSIFIERS)))
    grid = {row: study.results(Variant(*row)).dets() for row in GRID}
    first, last = {("AllLDCID", "Primary", "iv-scal"): primary.dets()}, {("Fusion", "", "iv-avg"): fusion.dets()}
    found.paper_table(1, {**first, **grid, **last})

    def cells(scoring: str, classifiers: tuple[str, ...] = CLASSIFIERS, lists: tuple[str, ...] = LISTS) -> list[Cell]:
        return [cell for row in product(lists, classifiers, [scoring]) for cell in grid[row]]

    found.lower("I-vector averaging beats standard scoring.", cells("iv-avg"), cells("std."))
    found.lower("I-vector averaging beats score averaging.", cells("iv-avg"), cells("s-avg"))
    found.lower(
        "I-vector averaging beats statistics scaling.", cells("iv-avg", MULTICHANNEL), cells("iv-scal", MULTICHANNEL)
    )
    found.lower("Score averaging beats standard scoring.", cells("s-avg"), cells("std."))
    found.lower(
        "With simultaneous microphones enrolled, score averaging beats statistics scaling.",
        *(cells(scoring, MULTICHANNEL, ("AllLDCID",)) for scoring in ("s-avg", "iv-scal")),
    )
    found.lower(
        "Enrolling one microphone of an interview beats enrolling them all.",
        *([cell for row in grid if row[0] == name for cell in grid[row]] for name in ("1LDCID", "AllLDCID")),
    )
    headline, plain = (cells("std."), cells("iv-avg")), cells("iv-avg", ("SPLDA", "SPLDA"))
    claim = "Multi-channel PLDA gains little or nothing over plain PLDA."
    found.close(claim, plain, cells("iv-avg", MULTICHANNEL), control=headline)
    best = study.results()
    for kind, dets in (("clean", CLEAN_DETS), ("noisy", NOISY_DETS)):
        claim = f"Plain PLDA with i-vector averaging and the 1LDCID list beats the primary system on {kind} tests."
        found.lower(claim, best.dets(*dets), primary.dets(*dets))
    claim = "Fusing all classifiers and lists gains little or nothing."
    found.close(claim, best.dets(), fusion.dets(), control=headline)


def calibrations(study: Study, found: Findings) -> None:
    """Section 4.3, Table 2, with one more row: the calibration on continuous quality measures."""
    raw = study.results(calibration="No cal.", p_known=0).dets()
    rows = {(scheme,): raw if scheme == "No cal." else study.results(calibration=scheme).dets() for scheme in SCHEMES}
    found.paper_table(2, rows)
    found.calibrated("Scores straight out of PLDA are fairly well calibrated.", raw, FAIRLY_CALIBRATED)
    simple, iterative = rows["Cond. indep.",], rows["Channel noise dur.",]
    found.close(
        "Condition-independent calibration is enough.", simple, iterative, fallback="cllr", control=(raw, simple)
    )
    found.calibration_table(
        ["Targets", "R'", *CLEAN_DETS],
        {
            (targets, f"{p_known:g}"): study.results(calibration="Cond. indep.", p_known=p_known).dets(
                *CLEAN_DETS, old=targets == "Old"
            )
            for targets, p_known in product(("Old", "New"), (0, 0.5))
        },
    )


def known_and_unknown(study: Study, found: Findings) -> None:
    """Section 4.4, Table 3."""
    costs = {"Unk. (0)": False, "Known (1)": True, "Avg. (0.5)": None}
    rows = {
        (cost, f"{p_known:g}"): study.results(p_known=p_known).dets(known=known)
        for (cost, known), p_known in product(costs.items(), (0, 0.5, 1))
    }
    found.paper_table(3, rows)
    unknown, known = rows["Unk. (0)", "0.5"], rows["Known (1)", "0.5"]
    plain, compound = rows["Known (1)", "0"], rows["Known (1)", "1"]
    claim = "Known and unknown non-targets differ little."
    found.close(claim, unknown, known, either_way=True, control=(plain, compound))
    found.lower("The compound ratio helps against known non-targets.", compound, plain)


def old_and_new(study: Study, found: Findings) -> None:
    """Section 4.5, Table 4."""
    old, new = study.results().dets(), study.results().dets(old=False)
    found.paper_table(4, {("Old",): old, ("New",): new})
    found.lower("Old targets do better than new ones, who have one call and were not in development.", old, new)
    found.calibrated("The new targets' scores are well calibrated.", new, WELL_CALIBRATED)


def durations(study: Study, found: Findings) -> None:
    """Section 4.6, Table 5."""
    rows = {(f"{seconds:.3g}",): study.results().dets(*CLEAN_DETS, duration_s=seconds) for seconds in study.durations_s}
    found.paper_table(5, rows)
    long, medium, short = rows.values()
    found.lower("The longest tests do better than those a third as long.", long, medium)
    found.lower("The longest tests do better than those a tenth as long.", long, short)


def noises(study: Study, found: Findings) -> None:
    """Section 4.7, Tables 6 and 7, on the longest tests."""
    channels = {"Int.": "microphone", "Phn.": "telephone"}
    training = {"Clean": study.results(Variant(classifier=CLEAN_SPLDA)), "Noisy": study.results()}
    types = {"Int.": ("clean", "babble", "hvac", "environment"), "Phn.": ("clean", "babble", "speaker", "environment")}

    def cell(channel: str, dev: str, noise: str | int) -> Cell:
        longest = partial(training[dev].where, channel_type=channels[channel], duration_s=study.durations_s[0])
        return longest(noise=noise) if isinstance(noise, str) else longest(snr_db=noise)

    rows = list(product(channels, training))
    remark = "Steady noise stands in for HVAC." if study.simulated else ""
    found.paper_table(6, {row: [cell(*row, noise) for noise in types[row[0]]] for row in rows}, remark)
    found.lower(
        f"On interviews, HVAC noise does less harm than babble. {remark}".strip(),
        *([cell("Int.", dev, noise) for dev in training] for noise in ("hvac", "babble")),
    )
    found.lower(
        "On calls, babble does less harm than a single speaker.",
        *([cell("Phn.", dev, noise) for dev in training] for noise in ("babble", "speaker")),
    )
    clean, noisy = ([cell(channel, dev, "babble") for channel in channels] for dev in training)
    found.lower("Noisy training helps in babble, which was in development.", noisy, clean)
    for noise, name in (("speaker", "a single speaker"), ("environment", "a noisy environment")):
        claim = f"Noisy training gains little or nothing on calls with {name}, which was not in development."
        found.close(claim, *([cell("Phn.", dev, noise)] for dev in training), control=(clean, noisy))

    levels = {row: [cell(*row, level) for level in ("clean", *LEVELS_DB)] for row in rows}
    found.paper_table(7, levels)
    no_noise, db15, db6 = zip(*levels.values(), strict=True)
    found.lower("Clean tests do better than those at 15 dB.", no_noise, db15)
    found.lower("Tests at 15 dB do better than those at 6 dB.", db15, db6)
    for channel, name in (("Int.", "interviews"), ("Phn.", "calls")):
        claim = f"Noisy training helps {name} at 15 and 6 dB."
        found.lower(claim, levels[channel, "Noisy"][1:], levels[channel, "Clean"][1:])
    interviews = levels["Int.", "Clean"] + levels["Int.", "Noisy"]
    found.calibrated("Over the noise levels, the interviews' scores are well calibrated.", interviews, WELL_CALIBRATED)


def condition_detection(study: Study, found: Findings) -> None:
    """Section 4.8, Table 8."""
    scorings, labels = ("iv-scal", "iv-avg"), {"Oracle": True, "Automatic": False}
    rows = {
        (scoring, label): study.results(Variant("AllLDCID", "MCSPLDA simple", scoring, oracle)).dets()
        for scoring, (label, oracle) in product(scorings, labels.items())
    }
    if not study.knows_levels:
        rows |= {
            (name, "Oracle"): [*rows[name, "Oracle"][:2], None, None, rows[name, "Oracle"][4]] for name in scorings
        }
    found.paper_table(8, rows)
    # A noisy environment has no level to know. The oracle calls it clean, which would flatter the detector.
    oracle, automatic = ([cell for scoring in scorings for cell in rows[scoring, label][:4]] for label in labels)
    scaling, averaging = (rows[scoring, "Automatic"][:4] for scoring in scorings)
    claim = f"In det1 to det{4 if study.knows_levels else 2}, detecting the noise level differs little from knowing it."
    found.close(claim, automatic, oracle, fallback="cllr", either_way=True, control=(scaling, averaging))

    def accuracies(role: str, *without: str) -> list[Numbers | None]:
        shares = (study.detection_accuracy(role, kind, without=without) for kind in CHANNEL_TYPES)
        return [None if share is None else Numbers([100 * share], "{:.0f}") for share in shares]

    accuracy = [
        ["Development", *accuracies("calibration")],
        ["Evaluation", *accuracies("test", "environment")],
        ["Evaluation, without single-speaker noise", *accuracies("test", "environment", "speaker")],
    ]
    found.table(
        DETECTION.name,
        f"{DETECTION.caption}, which trains on the development set",
        DETECTION.columns,
        accuracy,
        DETECTION,
    )


@recipe(VillalbaSettings().change(PAPER))
def villalba2013(experiment: Experiment[VillalbaSettings]) -> None:
    options = experiment.settings.villalba
    data = load_data(experiment, options.longest_s, options.key)
    train_as_published(experiment, data.utterances, papers_data=not data.simulated, pooled=options.pool_sexes)
    systems = systems_by_sex(
        experiment, data.utterances, pool=options.pool_sexes, quality=True, setting="villalba.pool_sexes"
    )
    study, found = Study(experiment, data, systems.values(), options.calibration_prior), Findings(data.source)
    with experiment.stage("scores"):
        for section in (
            data_sizes,
            classifiers_and_lists,
            calibrations,
            known_and_unknown,
            old_and_new,
            durations,
            noises,
            condition_detection,
        ):
            section(study, found)
    curves = det_figure({f"{det} ({tests})": study.results().where(det) for det, tests in DETS.items()})
    figures = [("det", curves, "Plain PLDA with i-vector averaging and the 1LDCID list, for the old targets.")]
    publish(experiment, "Villalba et al. (2013): the I3A system for NIST SRE12", found.tables, found.verdicts, figures)


if __name__ == "__main__":
    villalba2013.main()
