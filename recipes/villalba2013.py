"""The I3A system for NIST SRE12 and its analysis (Villalba et al., 2013): `ivkit run villalba2013 --data PATH`."""

from functools import partial
from itertools import product

from pydantic import Field

from ivkit.pipeline import Experiment, Section, Settings, publish, recipe, systems_by_sex
from ivkit.recipes.villalba.calibration import SCHEMES
from ivkit.recipes.villalba.conditions import CHANNEL_TYPES, DETS, LEVELS_DB
from ivkit.recipes.villalba.findings import Findings, det_figure, recalibrated
from ivkit.recipes.villalba.protocol import load_data
from ivkit.recipes.villalba.published import DETECTION
from ivkit.recipes.villalba.scoring import CLASSIFIERS, CLEAN_SPLDA, LISTS, SCORINGS, Variant
from ivkit.recipes.villalba.study import Cell, Study


class VillalbaOptions(Section):
    """`longest_s` is the longest test: by default 300 s in a manifest with channel types, and 30 s if simulated."""

    pool_sexes: bool = False
    longest_s: float | None = Field(default=None, ge=3, le=3600)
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
    grid = {
        row: study.results(Variant(*row)).dets()
        for row in product(LISTS, CLASSIFIERS, SCORINGS)
        if row[1:] != ("SPLDA", "iv-scal")
    }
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
    found.near(
        "Multi-channel PLDA gains little or nothing over plain PLDA.",
        cells("iv-avg", ("SPLDA", "SPLDA")),
        cells("iv-avg", MULTICHANNEL),
    )
    best = study.results()
    for kind, dets in (("clean", CLEAN_DETS), ("noisy", NOISY_DETS)):
        claim = f"Plain PLDA with i-vector averaging and the 1LDCID list beats the primary system on {kind} tests."
        found.lower(claim, best.dets(*dets), primary.dets(*dets))
    found.near("Fusing all classifiers and lists gains little or nothing.", best.dets(), fusion.dets())


def calibrations(study: Study, found: Findings) -> None:
    """Section 4.3, Table 2."""
    raw = study.results(calibration="No cal.", p_known=0).dets()
    rows = {(scheme,): raw if scheme == "No cal." else study.results(calibration=scheme).dets() for scheme in SCHEMES}
    found.paper_table(2, rows)
    calibrated = study.results(calibration="Cond. indep.", p_known=0).dets()
    # In the paper's own table, the raw scores' actual cost is up to half as much again as their minimum.
    found.near("Scores straight out of PLDA are fairly well calibrated.", raw, calibrated, metric="cllr", margin=0.5)
    simple, iterative = rows["Cond. indep.",], rows["Channel noise dur.",]
    found.near("Condition-independent calibration is enough.", simple, iterative, metric="cllr")
    found.calibration_table(
        ["Targets", "R'", *CLEAN_DETS],
        {
            (targets.title(), f"{p_known:g}"): study.results(calibration="Cond. indep.", p_known=p_known).dets(
                *CLEAN_DETS, targets=targets
            )
            for targets, p_known in product(("old", "new"), (0, 0.5))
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
    found.near("Known and unknown non-targets differ little.", unknown, known, either_way=True)
    found.lower("The compound ratio helps against known non-targets.", rows["Known (1)", "1"], rows["Known (1)", "0"])


def old_and_new(study: Study, found: Findings) -> None:
    """Section 4.5, Table 4."""
    old, new = (study.results().dets(targets=targets) for targets in ("old", "new"))
    found.paper_table(4, {("Old",): old, ("New",): new})
    found.lower("Old targets do better than new ones, who have one call and were not in development.", old, new)
    found.near(
        "The new targets' scores are well calibrated, against their best affine map.",
        new,
        recalibrated(new),
        metric="cllr",
    )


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
    found.paper_table(6, {row: [cell(*row, noise) for noise in types[row[0]]] for row in rows})
    found.lower(
        "On interviews, HVAC noise does less harm than babble.",
        *([cell("Int.", dev, noise) for dev in training] for noise in ("hvac", "babble")),
    )
    found.lower(
        "On calls, babble does less harm than a single speaker.",
        *([cell("Phn.", dev, noise) for dev in training] for noise in ("babble", "speaker")),
    )
    found.lower(
        "Noisy training helps in babble, which was in development.",
        *([cell(channel, dev, "babble") for channel in channels] for dev in ("Noisy", "Clean")),
    )
    found.near(
        "Noisy training gains little or nothing in other noises: a single speaker, or a noisy environment.",
        *([cell("Phn.", dev, noise) for noise in ("speaker", "environment")] for dev in ("Clean", "Noisy")),
    )
    found.paper_table(7, {row: [cell(*row, level) for level in ("clean", *LEVELS_DB)] for row in rows})


def condition_detection(study: Study, found: Findings) -> None:
    """Section 4.8, Table 8."""
    scorings, labels = ("iv-scal", "iv-avg"), {"Oracle": True, "Automatic": False}
    rows = {
        (scoring, label): study.results(Variant("AllLDCID", "MCSPLDA simple", scoring, oracle)).dets()
        for scoring, (label, oracle) in product(scorings, labels.items())
    }
    found.paper_table(8, rows)
    automatic, oracle = ([cell for s in scorings for cell in rows[s, label]] for label in ("Automatic", "Oracle"))
    found.near("Detecting the noise level is nearly as good as knowing it.", automatic, oracle, metric="cllr")

    def accuracies(role: str, *without: str) -> list[str]:
        shares = (study.detection_accuracy(role, kind, without=without) for kind in CHANNEL_TYPES)
        return ["n/a" if share is None else f"{100 * share:.0f}" for share in shares]

    accuracy = [
        ["Development (trained on)", *accuracies("calibration")],
        ["Evaluation", *accuracies("test", "environment")],
        ["Evaluation, without single-speaker noise", *accuracies("test", "environment", "speaker")],
    ]
    found.table(DETECTION.name, DETECTION.caption, DETECTION.columns, accuracy, DETECTION)


def data_sets(study: Study, found: Findings) -> None:
    """Section 2: the sizes of the sets, and of the common conditions."""
    sets = {
        "UBM, extractor": "ubm",
        "PLDA": "plda",
        "Enrolment": "enroll",
        "Calibration": "calibration",
        "Test": "test",
    }
    sizes = {name: study.utterances(role) for name, role in sets.items()}
    rows = [[name, f"{part['speaker'].n_unique():,}", f"{part.height:,}"] for name, part in sizes.items()]
    found.table("data", "Data, with noisy copies", ["Set", "Speakers", "Segments"], rows)
    kinds = ({"target": True}, {"target": False, "known": True}, {"known": False}, {"target": True, "targets": "new"})
    rows = [[det, tests, *(f"{study.count(det=det, **kind):,}" for kind in kinds)] for det, tests in DETS.items()]
    columns = ["Condition", "Tests", "Target", "Known non-target", "Unknown non-target", "Target, new speakers"]
    found.table("trials", "Trials", columns, rows)


@recipe(VillalbaSettings().change(PAPER))
def villalba2013(experiment: Experiment[VillalbaSettings]) -> None:
    options = experiment.settings.villalba
    data = load_data(experiment, options.longest_s)
    systems = systems_by_sex(
        experiment, data.utterances, pool=options.pool_sexes, quality=True, setting="villalba.pool_sexes"
    )
    study, found = Study(experiment, data, systems.values(), options.calibration_prior), Findings(data.source)
    with experiment.stage("scores"):
        for section in (
            data_sets,
            classifiers_and_lists,
            calibrations,
            known_and_unknown,
            old_and_new,
            durations,
            noises,
            condition_detection,
        ):
            section(study, found)
    curves = det_figure(dict(zip(DETS, study.results().dets(), strict=True)))
    figures = [("det", curves, "Plain PLDA with i-vector averaging and the 1LDCID list, for the old targets.")]
    publish(experiment, "Villalba et al. (2013): the I3A system for NIST SRE12", found.tables, found.verdicts, figures)


if __name__ == "__main__":
    villalba2013.main()
