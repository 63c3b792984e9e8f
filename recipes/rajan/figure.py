"""Figure 3 of Rajan et al. (2014): random enrolments under four scenarios, and their box plots."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ivkit.evaluation import ScoredTrials
from ivkit.pipeline.corpora import Protocol, among, item_seed
from ivkit.plda import Rule

from .noisy_versions import MULTICONDITION, ORIGINAL
from .study import Group

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Scenario(NamedTuple):
    """A row of the paper's Figure 2."""

    letter: str
    dependent: bool
    varying: bool

    @property
    def label(self) -> str:
        number = "varying" if self.varying else "same"
        return f"({self.letter}) {'more' if self.dependent else 'less'} dependent, {number} number"


SCENARIOS = (
    Scenario("a", False, False),
    Scenario("b", True, False),
    Scenario("c", False, True),
    Scenario("d", True, True),
)
RULES: dict[Rule, tuple[str, str]] = {
    "ivector-average": ("I-vector averaging", "#56b4e9"),
    "multi-session": ("Multi-session", "#e69f00"),
}
CAPTION = (
    "Figure 3: EER over random enrolments. Boxes span the quartiles. More dependent utterances are noisy versions of "
    "one another. The paper gives no numbers for its figure."
)
MIN_SPEAKERS, MAX_MODELS = 3, 106  # The paper's subset has 106.
DRAWS_AT_A_TIME = 10
"""The first batch is kept for the verdicts."""


@dataclass
class Box:
    """The EER in percent of each draw, with `count` utterances per model on average."""

    count: int
    scenario: Scenario
    rule: Rule
    eers: list[float] = field(default_factory=list)
    first_draws: list[ScoredTrials] = field(default_factory=list)

    def quartiles(self) -> list[float]:
        return np.percentile(self.eers, [25, 50, 75]).tolist()


def draw_enrollments(sizes: Sequence[int], count: int, scenario: Scenario, seed: int) -> list[np.ndarray]:
    """For models with `sizes` originals, each at least 2 * count - 1: indices 3 * original + condition.

    The conditions take turns in every scenario, so that only the dependence differs, and not the amount of noise.
    Varying numbers are count + d and count - d for pairs of models, which keeps their mean exact.
    """
    random, versions = np.random.default_rng(seed), len(MULTICONDITION)
    changes = random.integers(1, count, len(sizes) // 2)
    changes = random.permutation(np.concatenate([changes, -changes, np.zeros(len(sizes) % 2, int)]))
    enrollments = []
    for size, change in zip(sizes, changes, strict=True):
        turns = np.arange(count + change if scenario.varying else count)
        originals = random.permutation(size)[turns // versions if scenario.dependent else turns]
        enrollments.append(versions * originals + random.permutation(versions)[turns % versions])
    return enrollments


def draw_boxes(group: Group, counts: Sequence[int], draws: int) -> list[Box]:
    """A box for each count that the data allow, scenario and rule. All have the same models and trials."""
    system, experiment = group.system, group.system.experiment
    counts, subset = sorted(set(counts)), None
    while counts and (subset := _subset(group, 2 * counts[-1] - 1)) is None:
        experiment.note(f"Figure 3 has no panel for {counts.pop()} utterances: too few speakers have twice as many.")
    if subset is None:
        return []
    backend = group.backend()
    with experiment.stage("scores"):
        models, tests = (subset.trials[side].unique().sort().to_list() for side in ("model", "test"))
        model_index, test_index = (subset.trials[side].rank("dense").to_numpy() - 1 for side in ("model", "test"))
        trials, test_vectors = system.scored(subset, np.zeros(len(model_index))), system.vectors(tests)
        candidates = [system.vectors(subset.enroll[model]) for model in models]
        sizes = [len(vectors) // len(MULTICONDITION) for vectors in candidates]
        boxes = [Box(*choice) for choice in product(counts, SCENARIOS, RULES)]
        for box, first in product(boxes, range(0, draws, DRAWS_AT_A_TIME)):
            seeds = [item_seed(experiment.settings.seed, box.count, draw) for draw in range(draws)]
            enrollments = [
                vectors[rows]
                for seed in seeds[first : first + DRAWS_AT_A_TIME]
                for vectors, rows in zip(
                    candidates, draw_enrollments(sizes, box.count, box.scenario, seed), strict=True
                )
            ]
            matrices = backend.score_matrix(enrollments, test_vectors, rule=box.rule).reshape(
                -1, len(models), len(tests)
            )
            batch = [trials.with_scores(matrix[model_index, test_index]) for matrix in matrices]
            box.eers += [100 * draw.eer() for draw in batch]
            box.first_draws = box.first_draws or batch
    targets, speakers = int(trials.labels.sum()), len(set(trials.model_speakers.tolist()))
    experiment.note(
        f"Figure 3 has {draws} draws for {len(models)} models of {speakers} speakers ({group.name.lower()}), with "
        f"{targets:,} target and {len(trials) - targets:,} non-target trials. "
        f"Its verdicts use the first {min(draws, DRAWS_AT_A_TIME)} draws."
    )
    return boxes


def _subset(group: Group, needed: int) -> Protocol | None:
    """The models with `needed` originals, each with every version of them, against their own speakers' tests."""
    versions, trials = group.versions["enroll"], group.protocol().trials
    targets, enroll = trials.filter("target"), {}
    for model in sorted(set(targets["model"]).intersection(group.design.candidates), key=item_seed):
        originals = [name for name in group.design.candidates[model] if name in versions[ORIGINAL]]
        if len(originals) >= needed and len(enroll) < MAX_MODELS:
            enroll[model] = [versions[condition][name] for name in originals for condition in MULTICONDITION]
    if len(set(group.system.speaker_codes([names[0] for names in enroll.values()]))) < MIN_SPEAKERS:
        return None
    tests = targets.filter(among("model", enroll))["test"].unique()
    trials = trials.filter(among("model", enroll), among("test", tests))
    return Protocol(enroll, trials) if trials["target"].n_unique() == 2 else None


def box_plots(boxes: Sequence[Box]) -> Figure:
    """A panel for each count, with the rules side by side in each scenario."""
    from matplotlib.figure import Figure

    counts = sorted({box.count for box in boxes})
    figure = Figure(figsize=(7.2, 0.7 + 2.5 * len(counts)), layout="constrained")
    for axes, count in zip(figure.subplots(len(counts), sharex=True, squeeze=False)[:, 0], counts, strict=True):
        places = np.arange(len(SCENARIOS))
        for shift, (rule, (label, colour)) in zip((-0.17, 0.17), RULES.items(), strict=True):
            axes.boxplot(
                [box.eers for box in boxes if (box.count, box.rule) == (count, rule)],
                positions=places + shift,
                widths=0.28,
                patch_artist=True,
                boxprops={"facecolor": colour},
                medianprops={"color": "black"},
                flierprops={"markersize": 3},
            )["boxes"][0].set_label(label)
        axes.set_title(f"{count} enrolment utterances per model, on average", fontsize=10, loc="left")
        axes.set_xticks(places, [scenario.label.replace(", ", ",\n") for scenario in SCENARIOS])
        axes.set(ylabel="EER (%)", axisbelow=True, xlim=(-0.5, len(SCENARIOS) - 0.5))
        axes.grid(axis="y", color="#e4e4e4")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False)
    return figure
