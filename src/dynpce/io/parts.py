"""The parts that a saved surrogate may consist of, and the fields that each is saved by.

Names and fields here are the file format. Changing one needs a new version, and a migration of the old.
"""

from __future__ import annotations

import dataclasses
import importlib
from typing import Any

from dynpce.core.inputs import Inputs
from dynpce.io.laws import describe_law, make_marginal
from dynpce.pce import polynomials

_MODULES = {
    "core.inputs": "Inputs",
    "core.copula": "Copula",
    "core.surrogate": "Axis",
    "core.fitted": "Training",
    "core.choice": "Trial",
    "pce.polynomials": "Family",
    "pce.basis": "Basis",
    "pce.expansion": "PCE",
    "analysis.derived": "Derived",
    "fields.compression": "Field MeanField",
    "fields.kriging": "Kriging",
    "fields.poles": "Grouping PoleField",
    "trajectories.surrogate": "Trajectories",
    "trajectories.plain": "PlainCurves",
    "trajectories.warps": "WarpedCurves",
    "trajectories.linear": "LinearClock",
    "trajectories.alignment": "Similarity",
    "trajectories.landmark": "LandmarkClock",
    "trajectories.modal": "ModalCurves",
    "trajectories.chirps.method": "ChirpCurves ChirpChannel",
    "trajectories.chirps.combinations": "Combinations",
    "frequency.terms": "Term Rayleigh Affine",
    "frequency.system": "HarmonicSystem",
    "frequency.exact": "ExactResponse",
    "frequency.natural": "Pulsations",
    "frequency.affine": "Reduced",
    "frequency.reduced": "ReducedModel",
    "frequency.estimate": "Subject Corrected",
    "frequency.chaos_error": "ChaosError",
    "frequency.modal_error": "ModalError",
    "frequency.reduced_error": "DifferenceError ResidualError",
    "frequency.samples.form": "Form",
    "frequency.samples.poles": "PoleCurves",
    "frequency.samples.pointwise": "PointwiseCurves",
    "frequency.samples.surrogate": "FrequencyResponse ModalQuantity",
}
_MODULE_OF = {name: f"dynpce.{module}" for module, names in _MODULES.items() for name in names.split()}


def is_part(value: Any) -> bool:
    return _MODULE_OF.get(type(value).__name__) == type(value).__module__


def fields_of(part: Any) -> dict[str, Any]:
    match type(part).__name__:
        case "Inputs":
            # The polynomials are saved too, so that predictions do not depend on how a later release derives them.
            laws = {name: describe_law(name, m) for name, m in zip(part.names, part.marginals, strict=True)}
            families = [polynomials.family_of(marginal) for marginal in part.marginals]
            return {"laws": laws, "families": families} | {
                k: getattr(part, k) for k in ("correlation", "copula", "samples")
            }
        case "Affine":
            return {"parts": part.parts, "inputs": part.inputs, "name": part.name}
        case "HarmonicSystem":
            return {
                "inputs": part.inputs,
                "loss_factor": part.loss_factor.given,
                "labels": part.labels,
                **part.operators,
            } | ({"rayleigh": [factor.given for factor in part.rayleigh]} if part.rayleigh else {})
        case "Reduced":
            return {"operator": part.operator, "basis": part.basis, "terms": part.terms}
    return {field.name: getattr(part, field.name) for field in dataclasses.fields(part)}


def make_part(name: str, fields: dict[str, Any]) -> Any:
    kind = getattr(importlib.import_module(_MODULE_OF[name]), name)
    match name:
        case "Inputs":
            inputs = Inputs({key: make_marginal(law) for key, law in fields.pop("laws").items()})
            polynomials.adopt(inputs.marginals, fields.pop("families"))
            vars(inputs).update({key: fields[key] for key in ("correlation", "copula", "samples")})
            return inputs
        case "Basis":
            return kind.from_indices(**fields)
        case "HarmonicSystem" if "rayleigh" in fields:
            fields["damping"] = make_part(
                "Rayleigh", dict(zip(("mass", "stiffness"), fields.pop("rayleigh"), strict=True))
            )
        case "Reduced":
            fields["weights"] = fields["operator"].weights
    return kind(**fields)
