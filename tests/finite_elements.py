"""Finite-element models with a modulus of 1 +- 20% in each zone: (parts of a HarmonicSystem, omega, output DOF)."""

import numpy as np
import skfem
from skfem.helpers import ddot, dot, grad, sym_grad, trace

import dynpce as dp


def zoned(mesh, element, stiffness, mass, zones, fixed):
    """The terms, the mass, and a function from (point, component) to a free DOF's row."""
    whole, centres = skfem.Basis(mesh, element, intorder=2), mesh.p[:, mesh.t].mean(axis=1)
    free = whole.complement_dofs(whole.get_dofs(fixed))
    zone = np.ravel_multi_index((centres.T / mesh.p.max(axis=1) * zones).astype(int).T, zones)
    terms = [
        dp.Term(f"E{k}", stiffness.assemble(whole.with_elements(np.flatnonzero(zone == k)))[free][:, free], at=1.0)
        for k in range(zone.max() + 1)
    ]

    def row(point, component=0):
        return int(np.searchsorted(free, whole.nodal_dofs[component, np.argmin(((mesh.p.T - point) ** 2).sum(axis=1))]))

    inputs = dp.Inputs({term.factor: dp.uniform(low=0.8, high=1.2) for term in terms})
    parts = {"inputs": inputs, "stiffness": terms, "mass": mass.assemble(whole)[free][:, free], "loss_factor": 0.01}
    return parts | {"load": np.zeros(len(free))}, row


def elasticity(lame):
    return skfem.BilinearForm(
        lambda u, v, _: ddot(sym_grad(u), sym_grad(v)) / 1.3 + lame * trace(grad(u)) * trace(grad(v))
    )


INERTIA = skfem.BilinearForm(lambda u, v, _: dot(u, v))


def beam(cells=24):
    mesh = skfem.MeshQuad.init_tensor(np.linspace(0, 1, 5 * cells + 1), np.linspace(0, 0.2, cells + 1))
    element = skfem.ElementVector(skfem.ElementQuad1())
    parts, row = zoned(mesh, element, elasticity(0.3 / 0.91), INERTIA, (4, 2), lambda p: p[0] == 0)
    parts["load"][[row((1, 0.2), 0), row((1, 0.2), 1)]] = 1
    return parts, np.linspace(0.0987, 7.8307, 200), row((1, 0), 1)


def membrane(cells=75):
    mesh = skfem.MeshQuad.init_tensor(*[np.linspace(0, 1, cells + 1)] * 2)
    forms = skfem.BilinearForm(lambda u, v, _: dot(grad(u), grad(v))), skfem.BilinearForm(lambda u, v, _: u * v)
    parts, row = zoned(mesh, skfem.ElementQuad1(), *forms, (3, 3), None)
    parts["load"][row((16 / 75, 28 / 75))] = 1
    return parts, np.linspace(2.2216, 12.1504, 200), row((53 / 75, 62 / 75))


def block(cells=15):
    """A clamped 3-D bar of 53,760 DOFs."""
    axes = np.linspace(0, 1, 14 * cells // 3 + 1), np.linspace(0, 0.2, cells + 1), np.linspace(0, 0.15, cells + 1)
    mesh, element = skfem.MeshHex.init_tensor(*axes), skfem.ElementVector(skfem.ElementHex1())
    parts, row = zoned(mesh, element, elasticity(0.3 / 0.52), INERTIA, (4, 2, 1), lambda p: p[0] == 0)
    parts["load"][[row((1, 0.2, 0), k) for k in range(3)]] = 1
    return parts, np.linspace(0.05, 3, 200), row((1, 0, 0.15), 1)


def with_dashpots(parts):
    """Viscous damping of about 1% that is far from proportional: it sits in two zones."""
    damping = 0.02 * parts["stiffness"][0].matrix + 0.01 * parts["stiffness"][5].matrix + 0.005 * parts["mass"]
    return parts | {"damping": damping, "loss_factor": 0}


def as_function(parts):
    terms = parts["stiffness"]
    return parts | {"stiffness": lambda p: sum(p[term.factor] * term.matrix for term in terms)}
