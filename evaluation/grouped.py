"""Calibration that depends on the condition of a trial (Villalba et al., 2013, section 3.5)."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .calibration import Calibration, as_systems, stored
from .checks import as_labels
from .estimator import Estimator

Cell = tuple[str, ...]


@dataclass(eq=False)
class GroupedCalibration(Estimator):
    """One `Calibration`, or fusion, per cell of trials.

    `groups` holds integer or text labels, (trials,) or (trials, levels) from coarse to fine, such as channel and then
    noise. A cell with fewer than `min_targets` targets or non-targets, or unseen in training, uses its parent's
    function. After `fit`, `cells_` maps each cell with its own function to it; the cell `()` holds all trials.
    """

    prior: float = 0.5
    min_targets: int = 100

    def fit(self, scores: ArrayLike, labels: ArrayLike, groups: ArrayLike) -> Self:
        scores = as_systems(scores)
        labels, groups = as_labels(labels, len(scores)), _as_groups(groups, len(scores))
        self.levels_ = groups.shape[1]
        self.cells_: dict[Cell, Calibration] = {}
        for cell, rows in _cells(groups, (), np.arange(len(scores))):
            targets = np.count_nonzero(labels[rows])
            if not cell or min(targets, len(rows) - targets) >= max(self.min_targets, 1):
                self.cells_[cell] = Calibration(self.prior).fit(scores[rows], labels[rows])
        return self

    def transform(self, scores: ArrayLike, groups: ArrayLike) -> np.ndarray:
        """LLRs (trials,)."""
        scores = as_systems(scores)
        groups = _as_groups(groups, len(scores))
        if groups.shape[1] != self.levels_:
            raise InputError(
                f"the calibration was trained on {self.levels_} kind(s) of condition, but got {groups.shape[1]}. "
                "Give the same kinds in the same order."
            )
        llrs = np.empty(len(scores))
        for cell, rows in _cells(groups, (), np.arange(len(scores))):
            if cell in self.cells_:
                llrs[rows] = self.cells_[cell].transform(scores[rows])
        return llrs

    def state(self) -> dict[str, np.ndarray]:
        states = [calibration.state() for calibration in self.cells_.values()]
        return {name: np.stack([state[name] for state in states]) for name in states[0]} | {
            "cells": np.array([json.dumps(cell) for cell in self.cells_]),
            "levels": np.asarray(self.levels_),
            "min_targets": np.asarray(self.min_targets),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        names = stored(state, "cells", 1, "U").tolist()
        columns = {
            key: stored(state, key, 2 if key == "weights" else 1) for key in ("prior", "weights", "offset", "separable")
        }
        try:
            cells = [tuple(map(str, json.loads(name))) for name in names]
        except ValueError, TypeError, RecursionError:
            cells = []
        if () not in cells or any(len(column) != len(cells) for column in columns.values()):
            raise InputError("the stored calibration's 'cells' is damaged. Train it again.")
        grouped = cls(float(columns["prior"][0]), int(stored(state, "min_targets", 0)))
        grouped.levels_ = int(stored(state, "levels", 0))
        grouped.cells_ = {
            cell: Calibration.from_state({key: column[index] for key, column in columns.items()})
            for index, cell in enumerate(cells)
        }
        return grouped


@dataclass(eq=False)
class IterativeCalibration(Estimator):
    """Calibration by channel and by duration in turn, each on the other's output, for a number of `rounds`.

    Every pair of channel and duration gets its own function, yet each step learns from all the trials of a channel or
    of a duration. Both are class labels as in `GroupedCalibration`, so put durations into classes first.
    """

    prior: float = 0.5
    rounds: int = 3
    min_targets: int = 100

    def fit(self, scores: ArrayLike, labels: ArrayLike, channels: ArrayLike, durations: ArrayLike) -> Self:
        if self.rounds < 1:
            raise InputError(f"rounds is {self.rounds}, but must be at least 1. Three are usually enough.")
        self.steps_: list[GroupedCalibration] = []
        for groups in (channels, durations) * self.rounds:
            self.steps_.append(GroupedCalibration(self.prior, self.min_targets).fit(scores, labels, groups))
            scores = self.steps_[-1].transform(scores, groups)
        return self

    def transform(self, scores: ArrayLike, channels: ArrayLike, durations: ArrayLike) -> np.ndarray:
        """LLRs (trials,)."""
        for index, step in enumerate(self.steps_):
            scores = step.transform(scores, durations if index % 2 else channels)
        return np.asarray(scores)

    def state(self) -> dict[str, np.ndarray]:
        steps = {
            f"{index}.{key}": array for index, step in enumerate(self.steps_) for key, array in step.state().items()
        }
        return steps | {"rounds": np.asarray(len(self.steps_) // 2)}

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray]) -> Self:
        rounds = max(int(stored(state, "rounds", 0)), 1)
        steps = [
            GroupedCalibration.from_state({key.removeprefix(f"{index}."): array for key, array in state.items()})
            for index in range(2 * rounds)
        ]
        iterative = cls(steps[0].prior, rounds, steps[0].min_targets)
        iterative.steps_ = steps
        return iterative


def _as_groups(groups: ArrayLike, count: int) -> np.ndarray:
    """(trials, levels) of integers or text."""
    groups = np.asarray(groups)
    if groups.ndim not in (1, 2) or len(groups) != count:
        raise InputError(f"there are {count:,} trials, but their conditions have the shape {groups.shape}.")
    if groups.dtype.kind == "f" and (groups % 1 != 0).any():
        raise InputError(
            "conditions must be class labels, not measurements. Put them into classes with numpy.digitize."
        )
    groups = groups.astype(np.int64 if groups.dtype.kind in "biuf" else str, copy=False)
    return groups[:, None] if groups.ndim == 1 else groups


def _cells(groups: np.ndarray, cell: Cell, rows: np.ndarray) -> Iterator[tuple[Cell, np.ndarray]]:
    """A cell and all its descendants, each with its rows, parents first."""
    yield cell, rows
    if len(cell) < groups.shape[1]:
        values = groups[rows, len(cell)]
        for value in np.unique(values):
            yield from _cells(groups, (*cell, str(value)), rows[values == value])
