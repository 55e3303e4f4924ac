"""The one choice among candidate fits: a race on held-out runs, which drops the hopeless early."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from dynpce._threads import parallel_map
from dynpce.core.checks import Array
from dynpce.core.crossval import Fold

Fit = TypeVar("Fit")

# After one fold, two, and more, a candidate stays in the race while its error is within this factor of the best.
_MARGINS = (10.0, 3.0, 1.5)


@dataclass(frozen=True)
class Trial:
    """What became of one candidate.

    Attributes
    ----------
    method, variant
        Its method, and the settings that it was tried with.
    error
        Its mean error on the runs of the first `folds` folds, each held out; NaN if it was not tried.
    note
        Why it declined, or was left out.
    """

    method: str
    variant: str = ""
    error: float = math.nan
    folds: int = 0
    note: str = ""


@dataclass
class Candidate(Generic[Fit]):
    """`fit(rows)` fits those runs."""

    method: str
    variant: str
    fit: Callable[[Array], Fit]
    predictions: list[Array] = field(default_factory=list)
    errors: list[Array] = field(default_factory=list)

    @property
    def error(self) -> float:
        return float(np.nan_to_num(np.mean(np.concatenate(self.errors)), nan=np.inf, posinf=np.inf))


@dataclass
class Race(Generic[Fit]):
    """`predict(fit, rows)` predicts runs, and `errors(predictions, rows)` gives each one's error.

    No candidate can get under the `irreducible` error, which noise sets; only what lies above it is compared.
    """

    folds: list[Fold]
    predict: Callable[[Fit, Array], Array]
    errors: Callable[[Array, Array], Array]
    irreducible: float = 0.0
    entered: list[Candidate[Fit]] = field(default_factory=list)
    absent: list[Trial] = field(default_factory=list)

    def enter(self, candidate: Candidate[Fit]) -> float:
        """Try a candidate on the first fold, and return its excess error."""
        self._advance(candidate)
        self.entered.append(candidate)
        return self.excess(candidate)

    def excess(self, candidate: Candidate[Fit]) -> float:
        return max(candidate.error - self.irreducible, candidate.error / 20)

    @property
    def best(self) -> float:
        return min(map(self.excess, self.entered), default=math.inf)

    def winner(self) -> Candidate[Fit]:
        running = self.entered
        for done in range(1, len(self.folds) + 1):
            limit = _MARGINS[min(done, len(_MARGINS)) - 1] * min(map(self.excess, running))
            running = [candidate for candidate in running if self.excess(candidate) <= limit]
            if len(running) == 1 or done == len(self.folds):
                break
            list(parallel_map(self._advance, running))
        return min(running, key=self.excess)

    def held_out(self, candidate: Candidate[Fit], fold: Fold) -> Array:
        """A fold's predictions, from the race where it got that far."""
        place = self.folds.index(fold)
        if place < len(candidate.predictions):
            return candidate.predictions[place]
        return self.predict(candidate.fit(fold.train), fold.test)

    @property
    def trials(self) -> tuple[Trial, ...]:
        """Those that got furthest first, and among them the best."""
        ranked = sorted(self.entered, key=lambda candidate: (-len(candidate.errors), candidate.error))
        return (*(Trial(c.method, c.variant, c.error, len(c.errors)) for c in ranked), *self.absent)

    def _advance(self, candidate: Candidate[Fit]) -> None:
        fold = self.folds[len(candidate.errors)]
        candidate.predictions.append(self.held_out(candidate, fold))
        candidate.errors.append(self.errors(candidate.predictions[-1], fold.test))
