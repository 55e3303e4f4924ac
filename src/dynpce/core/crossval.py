"""Cross-validation of a whole fitting procedure."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from dynpce._errors import InputError
from dynpce._threads import parallel_map
from dynpce.core.checks import Array, Seed, as_count, as_rng

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Fold:
    """Rows to fit on, and rows to predict."""

    train: Array
    test: Array


def make_folds(x: Array, folds: Any, rng: Seed) -> list[Fold]:
    """Split the runs at random into `folds` parts, or into none for 0.

    Runs at the same point stay together: a twin among the training rows would give the answer away.
    """
    count = as_count(folds, "folds", least=0)
    if count == 1:
        raise InputError("folds must be 2 or more, or 0 to skip cross-validation")
    if count == 0:
        return []
    points, twin_of = np.unique(x, axis=0, return_inverse=True)
    if len(points) < 2:
        twin_of = np.arange(len(x))
    distinct = twin_of.max() + 1
    part = (as_rng(rng).permutation(distinct) % count)[twin_of.ravel()]
    return [Fold(np.flatnonzero(part != k), np.flatnonzero(part == k)) for k in range(min(count, distinct))]


def held_out_predictions(predict: Callable[[Fold], Array], folds: list[Fold], out: Array) -> Iterator[Fold]:
    """Fill `out` with each fold's `predict(fold)`, its prediction of its test rows, and yield the folds as they end."""
    for fold, values in zip(folds, parallel_map(predict, folds), strict=True):
        out[fold.test] = values
        yield fold
