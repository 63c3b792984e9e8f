"""Section 5 of Rajan, Afanasyev, Hautamäki and Kinnunen (2014): `ivkit run rajan2014 --data PATH --noise DIR`.

"From single to multiple enrollment i-vectors: practical PLDA scoring variants for speaker verification".
Copy this file to change the experiments. A verdict is numbered after the paper's conclusion, and its parts lettered.
"""

from functools import partial
from itertools import product
from typing import Annotated, NamedTuple

from pydantic import Field

from ivkit.evaluation import ScoredTrials
from ivkit.pipeline import Experiment, Section, Settings, publish, recipe, systems_by_sex
from ivkit.pipeline.reports import Table, Verdict
from ivkit.plda import Rule
from ivkit.recipes.rajan import (
    CAPTION,
    DB6,
    DB15,
    ENROLLMENT_MARGIN,
    MATCHING_DCF_MARGIN,
    MATCHING_MARGIN,
    MULTICONDITION,
    ONE_OF_EACH,
    ORIGINAL,
    PUBLISHED,
    RULE_MARGIN,
    TELEPHONE,
    TITLE,
    Box,
    Study,
    box_plots,
    design_protocol,
    draw_boxes,
)

METHODS: dict[Rule, str] = {
    "multi-session": "Multi-session",
    "ivector-average": "I-vec avg.",
    "score-average": "Score avg.",
    "max-score": "Max. score",
    "pooled-session": "Pooled session",
}
AVERAGE: Rule = "ivector-average"
POOLED: Rule = "pooled-session"
YES_NO = {False: "No", True: "Yes"}

Column = dict[Rule, list[ScoredTrials]]
"""A column of Table 4: the trials of each sex under each rule."""


class RajanOptions(Section):
    """`docs/rajan2014.md` describes each."""

    tables: list[Annotated[int, Field(ge=1, le=5)]] = Field(default=[1, 2, 3, 4, 5])
    draws: int = Field(default=50, ge=0, le=1000)
    enroll_counts: list[Annotated[int, Field(ge=2, le=100)]] = Field(default=[3, 12], min_length=1, max_length=6)
    segment_seconds: float = Field(default=30.0, ge=0, le=3600)
    pool_sexes: bool = False
    telephone_trials: str = ""


class RajanSettings(Settings):
    rajan: RajanOptions = RajanOptions()


class Finding(NamedTuple):
    table: Table
    verdicts: list[Verdict]


def table1(study: Study) -> Finding:
    """Section 5.1: the data."""
    counts = [group.counts() for group in study.groups]
    rows = [[*labels, *(count[labels] for count in counts)] for labels in counts[0]]
    return Finding(study.table("table1", "Table 1: the data.", ["Set", "Count", *study.names], rows), [])


def table2(study: Study) -> Finding:
    """Section 5.3: multicondition data in enrolment, in PLDA training, or in both."""
    data = {False: [ORIGINAL], True: MULTICONDITION}
    results = {
        (enroll, plda): study.evaluate(enroll=data[enroll], plda=data[plda])
        for plda, enroll in product((False, True), repeat=2)
    }
    rows = [[YES_NO[enroll], YES_NO[plda], *study.cells(row)] for (enroll, plda), row in results.items()]
    caption = "Table 2: multicondition (MC) enrolment and PLDA training. EER in % (DCF)."
    neither, in_enroll, in_plda, both = results.values()
    return Finding(
        study.table("table2", caption, ["MC enroll", "MC PLDA", *study.names], rows),
        [
            Verdict.lower("1. Multicondition PLDA training lowers the error.", in_plda, neither),
            Verdict.lower("1a. Multicondition enrolment alone lowers it too.", in_enroll, neither),
            Verdict.lower("1b. It helps more in PLDA training than in enrolment.", in_plda, in_enroll),
            Verdict.close(
                "1c. With multicondition PLDA, multicondition enrolment adds little.",
                in_plda,
                both,
                ENROLLMENT_MARGIN,
                control=(neither, in_enroll),
            ),
            Verdict.lower("1d. Claim 1 holds for the DCF too.", in_plda, neither, study.dcf),
        ],
    )


def table3(study: Study) -> Finding:
    """Section 5.4: matched SNR against multicondition data, with one version of each utterance in every row."""
    labels = {ORIGINAL: "Orig. only", DB15: "15 dB only", DB6: "6 dB only", ONE_OF_EACH: "Orig.+15dB+6dB"}
    results = {
        (train, test): study.focus.evaluate(enroll=[train], plda=[train], test=[test])
        for train, test in product(labels, MULTICONDITION)
    }
    rows = [[label, *study.cells(results[train, test] for test in MULTICONDITION)] for train, label in labels.items()]
    caption = f"Table 3: training and test at each SNR, {study.focus.name.lower()} speakers. EER in % (DCF)."
    mixed = [results[ONE_OF_EACH, test] for test in MULTICONDITION]
    clean = [results[ORIGINAL, test] for test in MULTICONDITION]
    matched = [results[snr, snr] for snr in MULTICONDITION]
    noisy = slice(1, None)
    near_matched = partial(
        Verdict.close, cells=mixed[noisy], rivals=matched[noisy], control=(clean[noisy], matched[noisy])
    )
    return Finding(
        study.table("table3", caption, ["Enroll and PLDA", "Orig.", "15 dB", "6 dB"], rows),
        [
            near_matched("2. In noise, multicondition data is nearly as good as matched data.", margin=MATCHING_MARGIN),
            Verdict.lower("2a. With the test SNR known, matched data is better still.", matched, mixed),
            Verdict.lower("2b. In noise, multicondition data beats clean data.", mixed[noisy], clean[noisy]),
            near_matched("2c. Claim 2 holds for the DCF too.", margin=MATCHING_DCF_MARGIN, metric=study.dcf),
        ],
    )


def table4(study: Study) -> Finding:
    """Section 5.5: the five scoring rules, with and without length normalisation, and on noisy telephone speech."""
    plain, normalized, telephone = {}, {}, {}
    methods = {rule: name for rule, name in METHODS.items() if rule != POOLED or study.has_statistics}
    for rule in methods:
        plain[rule] = study.evaluate(rule=rule, whiten=False, length_norm=False)
        normalized[rule] = study.evaluate(rule=rule, whiten=True, length_norm=True)
        norm = rule != POOLED
        telephone[rule] = study.evaluate(rule=rule, whiten=norm, length_norm=norm, test=[TELEPHONE])
    rows = [
        [name, method, *study.cells(column[rule][place] for column in (plain, normalized, telephone))]
        for place, name in enumerate(study.names)
        for rule, method in methods.items()
    ]
    caption = (
        "Table 4: scoring rules and length normalisation (LN). EER in % (DCF). "
        "The last column has LN for every rule but pooled sessions."
    )

    table = study.table("table4", caption, ["Sex", "Method", "No LN", "With LN", "Noisy telephone"], rows)
    return Finding(table, [*on_length_norm(study, plain, normalized), *on_rules(study, normalized, telephone)])


def on_length_norm(study: Study, plain: Column, normalized: Column) -> list[Verdict]:
    """Conclusion 3."""
    without, with_norm = (
        [trials for rule in column if rule != POOLED for trials in column[rule]] for column in (plain, normalized)
    )
    claim = "3a. Pooled sessions do better without it."
    return [
        Verdict.lower("3. Length normalisation lowers the error, pooled sessions aside.", with_norm, without),
        Verdict.lower(claim, plain[POOLED], normalized[POOLED])
        if POOLED in plain
        else Verdict.untestable(claim, "A network has no statistics to pool."),
        Verdict.lower("3d. Claim 3 holds for the DCF too.", with_norm, without, study.dcf),
    ]


def on_rules(study: Study, normalized: Column, telephone: Column) -> list[Verdict]:
    """Conclusion 4."""
    average, multi_session = normalized[AVERAGE], normalized["multi-session"]
    rivals: list[Rule] = [rule for rule in telephone if rule != AVERAGE]
    return [
        Verdict.lower("4. I-vector averaging beats multi-session scoring.", average, multi_session),
        Verdict.lower("4a. It does so on noisy telephone speech.", telephone[AVERAGE], telephone["multi-session"]),
        Verdict.every(
            "4b. On that speech it beats each of the other rules.",
            [Verdict.lower(f"against {rule}.", telephone[AVERAGE], telephone[rule]) for rule in rivals],
        ),
        Verdict.lower("4c. I-vector averaging beats score averaging.", average, normalized["score-average"]),
        Verdict.close(
            "4d. Maximum scoring is about as good as i-vector averaging.",
            normalized["max-score"],
            average,
            RULE_MARGIN,
            either_way=True,
            control=(multi_session, average),
        ),
        Verdict.lower("4e. Claim 4 holds for the DCF too.", average, multi_session, study.dcf),
    ]


def table5(study: Study) -> Finding:
    """Section 5.5: whitening and unit length, apart and together."""
    results = {
        (whiten, unit): study.evaluate(whiten=whiten, length_norm=unit)
        for whiten, unit in product((False, True), repeat=2)
    }
    rows = [[YES_NO[whiten], YES_NO[unit], *study.cells(row, dcf=False)] for (whiten, unit), row in results.items()]
    caption = "Table 5: whitening and unit length. EER in %."
    _, unit_alone, whitening_alone, both = results.values()
    return Finding(
        study.table("table5", caption, ["Whitening", "Length norm", *study.names], rows),
        [
            Verdict.lower("3b. Unit length alone beats whitening alone.", unit_alone, whitening_alone),
            Verdict.lower("3c. Both together beat unit length alone.", both, unit_alone),
        ],
    )


def figure3(study: Study, boxes: list[Box]) -> Finding:
    """Section 5.6: enrolment utterances that depend on each other, and that vary in number."""
    rows = [[box.count, box.scenario.label, METHODS[box.rule], *box.quartiles()] for box in boxes]
    caption = "Figure 3 in numbers: EER in % over the draws."
    table = study.table("figure3", caption, ["Utterances", "Scenario", "Method", "25 %", "Median", "75 %"], rows)
    claim = "5. Equally many, less dependent enrolment utterances beat varying numbers of more dependent ones."
    if not boxes:
        return Finding(table, [Verdict.untestable(claim, "Too few speakers have enough enrolment utterances.")])

    def trials(scenarios: str, rule: Rule | None = None) -> list[ScoredTrials]:
        chosen = [box for box in boxes if box.scenario.letter in scenarios and rule in (None, box.rule)]
        return [draw for box in chosen for draw in box.first_draws]

    return Finding(
        table,
        [
            Verdict.lower(claim, trials("a"), trials("d")),
            Verdict.lower("5a. Less dependent utterances are better.", trials("ac"), trials("bd")),
            Verdict.lower("5b. The same number for every speaker is better.", trials("ab"), trials("cd")),
            Verdict.lower(
                "5c. Over the scenarios, i-vector averaging beats multi-session scoring.",
                trials("abcd", "ivector-average"),
                trials("abcd", "multi-session"),
            ),
        ],
    )


TABLES = {1: table1, 2: table2, 3: table3, 4: table4, 5: table5}


@recipe(RajanSettings().change({"evaluation.p_target": 0.001}))
def rajan2014(experiment: Experiment[RajanSettings]) -> None:
    options = experiment.settings.rajan
    design = design_protocol(
        experiment, options.segment_seconds, options.telephone_trials, pool_sexes=options.pool_sexes
    )
    systems = systems_by_sex(experiment, design.utterances, pool=options.pool_sexes, setting="rajan.pool_sexes")
    study = Study(experiment, design, systems)

    findings, figures = [TABLES[number](study) for number in sorted(set(options.tables))], []
    if options.draws:
        boxes = draw_boxes(study.focus, options.enroll_counts, options.draws)
        findings.append(figure3(study, boxes))
        if boxes:
            figures.append(("figure3", box_plots(boxes), CAPTION))

    tables = [(table, PUBLISHED.get(table.name)) for table, _ in findings if table.rows]
    verdicts = sorted((verdict for finding in findings for verdict in finding.verdicts), key=lambda each: each.claim)
    publish(experiment, TITLE, tables, verdicts, figures)


if __name__ == "__main__":
    rajan2014.main()
