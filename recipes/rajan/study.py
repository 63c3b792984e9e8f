"""Scores for any choice of PLDA, enrolment and test conditions: the cells of the tables of Rajan et al. (2014)."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from statistics import fmean
from typing import Any

import polars as pl

from ivkit.errors import InputError
from ivkit.evaluation import ScoredTrials
from ivkit.pipeline import Experiment, System
from ivkit.pipeline.corpora import Protocol, among, overlap_notes, with_role
from ivkit.pipeline.reports import Cell, Cost, Numbers, Table
from ivkit.plda import Backend, Rule

from .noisy_versions import MULTICONDITION, ONE_OF_EACH, ORIGINAL, TELEPHONE
from .protocol import GROUP_NAMES, Design

Conditions = Sequence[str]


class Group:
    """The speakers of one column of results, with the system that serves them.

    `versions[role][condition]` maps each original to its version in that condition. An utterance counts only if
    it is usable in all three, so that rows of a table differ in their conditions alone.
    """

    def __init__(self, name: str, system: System, design: Design) -> None:
        self.name, self.system, self.design = name, system, design
        rows = system.utterances.filter(design.groups[name])
        self.versions = {
            "plda": _versions(with_role(system.utterances, "plda")),
            "enroll": _versions(with_role(rows, "enroll")),
            "test": _versions(with_role(rows, "test")),
        }
        self._results: dict[str, ScoredTrials] = {}
        self._trials: dict[tuple[str, ...], ScoredTrials] = {}

    def protocol(self, enroll: Conditions = MULTICONDITION, test: Conditions = MULTICONDITION) -> Protocol:
        """The trials with every version of each test in `test`, for models enrolled on every version in `enroll`."""
        models, versions = {}, [self.versions["enroll"][condition] for condition in enroll]
        for model, originals in self.design.protocol.enroll.items():
            if names := [version[name] for name in originals for version in versions if name in version]:
                models[model] = names
        pairs = [pair for condition in test for pair in self.versions["test"][condition].items()]
        tests = pl.DataFrame(pairs, {"test": pl.String, "version": pl.String}, orient="row")
        trials = self.design.protocol.trials.filter(among("model", models)).join(
            tests, on="test", maintain_order="left_right"
        )
        if trials["target"].n_unique() < 2:
            raise InputError(
                f"The {self.name.lower()} speakers have no target or no non-target trials in the condition "
                f"{test[0]}. They need two speakers, one with an enrolment and a test from different sessions."
            )
        return Protocol(models, trials.select("model", test="version", target="target"))

    def training(self, plda: Conditions = MULTICONDITION) -> pl.DataFrame:
        """The PLDA training rows in these conditions."""
        names = [name for condition in plda for name in self.versions["plda"][condition].values()]
        return self.system.utterances.filter(among("id", names))

    def backend(self, plda: Conditions = MULTICONDITION, **changes: Any) -> Backend:
        backend = self.system.backend(self.training(plda), **changes)
        for note in backend.notes_:
            self.system.experiment.note(f"{self.name}: {note}")
        return backend

    def evaluate(
        self,
        *,
        plda: Conditions = MULTICONDITION,
        enroll: Conditions = MULTICONDITION,
        test: Conditions = MULTICONDITION,
        rule: Rule | None = None,
        **changes: Any,
    ) -> ScoredTrials:
        """One cell. `changes` are to the `plda` settings. The default is the paper's multicondition system."""
        options = self.system.settings.plda.model_dump() | changes | ({"rule": rule} if rule else {})
        key = repr([list(plda), list(enroll), list(test), options])
        if key not in self._results:
            scored = self.system.evaluate(self.protocol(enroll, test), self.backend(plda, **changes), rule, note=False)
            # Cells with the same tests share their labels and speakers, which take more memory than the scores.
            self._results[key] = self._trials.setdefault(tuple(test), scored).with_scores(scored.scores)
        return self._results[key]

    def counts(self) -> dict[tuple[str, str], int | Numbers]:
        """The cells of Table 1, by the labels of their rows."""
        main, telephone, training = self.protocol(), self.protocol(test=[TELEPHONE]), self.training()
        table = self.system.utterances
        enrolled, tests = (
            main.enrollments().join(table, on="id"),
            table.filter(among("id", main.trials["test"].unique())),
        )
        per_model = enrolled.group_by("model").agg(segments=pl.len(), sessions=pl.col("session").n_unique())
        claimed = enrolled.filter(among("model", telephone.trials["model"].unique()))
        callers = table.filter(among("id", telephone.trials["test"].unique()))
        repeaters = training.filter(pl.col("session").n_unique().over("speaker") > 1)
        counts = {
            ("Enroll/eval", "Target speakers"): enrolled["speaker"].n_unique(),
            ("Enroll/eval", "Enroll segments"): enrolled["id"].n_unique(),
            ("Enroll/eval", "Test speakers"): tests["speaker"].n_unique(),
            ("Enroll/eval", "Test segments"): tests.height,
            ("Enroll/eval", "Target trials"): main.trials["target"].sum(),
            ("Enroll/eval", "Non-target trials"): (~main.trials["target"]).sum(),
            ("Noisy telephone", "Target speakers"): claimed["speaker"].n_unique(),
            ("Noisy telephone", "Target trials"): telephone.trials["target"].sum(),
            ("Noisy telephone", "Non-target trials"): (~telephone.trials["target"]).sum(),
            ("PLDA training", "Speakers"): training["speaker"].n_unique(),
            ("PLDA training", "Utterances"): training.height,
            ("PLDA training", "Speakers with several sessions"): repeaters["speaker"].n_unique(),
            ("UBM training", "Speakers"): with_role(table, "ubm")["speaker"].n_unique(),
            ("Extractor training", "Speakers"): with_role(table, "extractor")["speaker"].n_unique(),
            ("Noisy telephone", "Test speakers"): callers["speaker"].n_unique(),
            ("Models", "Number"): per_model.height,
        }
        return {labels: int(count) for labels, count in counts.items()} | {
            ("Models", f"{column.capitalize()} per model"): _mean_and_range(per_model[column].to_list())
            for column in ("segments", "sessions")
        }


class Study:
    """Every group of speakers, and the form in which results are tabulated."""

    def __init__(self, experiment: Experiment, design: Design, systems: dict[str, System]) -> None:
        self.experiment, self.design = experiment, design
        serving = {GROUP_NAMES.get(sex): system for sex, system in systems.items()}
        self.groups = [Group(name, serving.get(name) or serving[None], design) for name in design.groups]
        self.dcf = Cost(experiment.settings.evaluation.p_target)
        self.names = list(design.groups)
        self.focus = self.groups[self.names.index(design.focus)]
        for group in self.groups:
            originals = group.system.utterances.filter(condition=ORIGINAL)
            protocol = group.protocol([ORIGINAL], [ORIGINAL])
            for note in overlap_notes(originals, protocol, group.system.digests(originals)):
                experiment.note(f"{group.name}: {note}")
        self.has_statistics = experiment.network is None
        if experiment.network:
            experiment.note(
                f"The vectors come from the network {experiment.network.name}, where the paper has i-vectors alone. "
                "Pooled sessions are left out, because that rule adds up the statistics behind i-vectors."
            )
        experiment.note(f"DCF is the minimum at a target prior of {experiment.settings.evaluation.p_target:g}.")

    def evaluate(self, **choices: Any) -> list[ScoredTrials]:
        """`Group.evaluate` for each group."""
        return [group.evaluate(**choices) for group in self.groups]

    def cells(self, results: Iterable[ScoredTrials], *, dcf: bool = True) -> list[Numbers]:
        """EER in percent, and the minimum DCF in brackets, with their intervals over speakers."""
        keys, form = (["eer_percent", "min_dcf"], "{:.2f} ({:.2f})") if dcf else (["eer_percent"], "{:.2f}")
        settings = self.experiment.settings
        measured = (each.measure(settings.evaluation.p_target, seed=settings.seed) for each in results)
        return [
            Numbers([getattr(each, key) for key in keys], form, [each.intervals.get(key) for key in keys])
            for each in measured
        ]

    def table(self, name: str, caption: str, columns: list[str], rows: Sequence[Sequence[Cell]]) -> Table:
        settings = self.experiment.settings
        sizes = f"{settings.ubm.components} components, {settings.ivector.dim} dimensions."
        if network := self.experiment.network:
            sizes = f"The network {network.name}" + (f", beside i-vectors: {sizes}" if settings.network.beside else ".")
        return Table(name, caption, columns, rows, f"{self.design.source} {sizes}")


def _versions(rows: pl.DataFrame) -> dict[str, dict[str, str]]:
    found = {
        condition: dict(rows.filter(condition=condition).select(pl.coalesce("source", "id"), version="id").iter_rows())
        for condition in (*MULTICONDITION, TELEPHONE)
    }
    complete = [name for name in found[ORIGINAL] if all(name in found[condition] for condition in MULTICONDITION)]
    found |= {condition: {name: found[condition][name] for name in complete} for condition in MULTICONDITION}
    found[ONE_OF_EACH] = {name: found[condition][name] for name, condition in zip(complete, cycle(MULTICONDITION))}
    return found


def _mean_and_range(counts: list[int]) -> Numbers:
    return Numbers([fmean(counts), min(counts), max(counts)], "{:.1f} ({}-{})")
