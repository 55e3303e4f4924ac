"""Learning the prior, while the basis grows where it points."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dynpce._threads import checkpoint
from dynpce.core.checks import Array
from dynpce.core.inputs import Inputs
from dynpce.pce.basis import Basis
from dynpce.pce.bayes.candidates import Candidates
from dynpce.pce.bayes.posterior import Posterior
from dynpce.pce.bayes.prior import Features, Prior
from dynpce.pce.germ import germ_of

# The basis holds up to so many terms, or so many for each run; it starts with a third of that.
_TERMS, _TERMS_PER_RUN = 700, 3
# Each round adds the neighbours of this many terms.
_PARENTS = 150
# Rounds end, within these limits, once one gains less than this in log likelihood; so do the steps within a round.
_FEWEST_ROUNDS, _MOST_ROUNDS, _ROUND_GAIN = 4, 12, 2.0
_MOST_STEPS, _STEP_GAIN = 3, 1.0
# Terms whose variances add up to less than this share of the noise change nothing; but so many always stay.
_UNHEARD, _FEWEST_TERMS = 0.01, 50


@dataclass(frozen=True, eq=False)
class Learnt:
    basis: Basis
    posterior: Posterior


def learn(inputs: Inputs, x: Array, y: Array, candidates: Candidates) -> Learnt:
    """For standardised outputs `y` (n, m), which share the prior."""
    size, varying, outputs = max(_TERMS, _TERMS_PER_RUN * len(x)), len(inputs.varying), y.shape[1]
    variables = germ_of(inputs).variables(x)

    def optimise(indices: Array, prior: Prior) -> Learnt:
        basis = Basis.from_indices(inputs, indices)
        posterior = Posterior(prior, Features.of(indices, varying), basis.design_in(variables).T, y)
        for _ in range(_MOST_STEPS):
            checkpoint()
            before, posterior = posterior.objective, posterior.improved()
            if before - posterior.objective < _STEP_GAIN * outputs:
                break
        return Learnt(basis, posterior)

    best = latest = optimise(candidates.simplest(inputs, size // 3), Prior.initial(len(inputs)))
    for turn in range(2, _MOST_ROUNDS + 1):
        latest = optimise(_grown(latest, candidates, size), latest.posterior.prior)
        gain = best.posterior.objective - latest.posterior.objective
        best = latest if gain > 0 else best
        if turn >= _FEWEST_ROUNDS and gain < _ROUND_GAIN * outputs:
            break
    return best


def _grown(learnt: Learnt, candidates: Candidates, size: int) -> Array:
    """Of the terms and the neighbours of the largest, those that the prior expects most of; the constant first."""
    inputs, indices, posterior = learnt.basis.inputs, learnt.basis.indices, learnt.posterior
    new = candidates.neighbours(inputs, indices, indices[np.argsort(-posterior.second_moments)[:_PARENTS]])
    expected = posterior.prior.log_variances(Features.of(new, len(inputs.varying)))
    logs = np.concatenate([[np.inf], posterior.log_variances[1:], expected])
    order = np.argsort(-logs, kind="stable")[:size]
    unheard = np.searchsorted(np.cumsum(np.exp(logs[order[:0:-1]])), _UNHEARD * posterior.noise)
    return np.vstack([indices, new])[order[: max(len(order) - int(unheard), _FEWEST_TERMS)]]
