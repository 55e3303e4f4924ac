"""Frequency sweeps of systems with three degrees of freedom, by Cramer's rule.

The determinant and the three numerators are polynomials in omega. Their coefficients are found once for a sample, so
a solve is four Horner sums and a division. Those are in real arithmetic, so that the loop over pulsations vectorises.
"""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from dynpce._kernels.launch import cached, launch

# Polynomials in omega, from the constant up.
Quadratic = tuple[complex, complex, complex]
Quartic = tuple[complex, complex, complex, complex, complex]

# Where the determinant is under this share of its terms' size, Cramer's rule could lose more than seven digits.
_CANCELLATION = 1e-7
_UNDERFLOW = 1e-280
_SOLVE_WORK = 80


@cached(forceinline=True)
def _entry(matrices: Any, sample: int, i: int, j: int) -> Quadratic:
    stiffness, damping, mass = matrices
    return stiffness[sample, i, j], complex(0.0, damping[sample, i, j]), complex(-mass[sample, i, j], 0.0)


@cached(forceinline=True)
def _cofactor(matrices: Any, sample: int, i: int, j: int) -> Quartic:
    i1, i2, j1, j2 = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
    a, b = _entry(matrices, sample, i1, j1), _entry(matrices, sample, i2, j2)
    c, d = _entry(matrices, sample, i1, j2), _entry(matrices, sample, i2, j1)
    return (
        a[0] * b[0] - c[0] * d[0],
        a[0] * b[1] + a[1] * b[0] - c[0] * d[1] - c[1] * d[0],
        a[0] * b[2] + a[1] * b[1] + a[2] * b[0] - c[0] * d[2] - c[1] * d[1] - c[2] * d[0],
        a[1] * b[2] + a[2] * b[1] - c[1] * d[2] - c[2] * d[1],
        a[2] * b[2] - c[2] * d[2],
    )


@cached(forceinline=True)
def _quartic(row: Any) -> Quartic:
    return row[0], row[1], row[2], row[3], row[4]


@cached(forceinline=True)
def _value(p: Quartic, w: float, viscous: bool) -> tuple[float, float]:
    """p(w). Without viscous damping the odd powers are absent."""
    square = w * w
    real, imag = p[4].real * square + p[2].real, p[4].imag * square + p[2].imag
    real, imag = real * square + p[0].real, imag * square + p[0].imag
    if viscous:
        return real + w * (p[3].real * square + p[1].real), imag + w * (p[3].imag * square + p[1].imag)
    return real, imag


@cached(forceinline=True)
def _store(x: Any, place: int, a: tuple[float, float], b: tuple[float, float]) -> None:
    x[place], x[place + 1] = a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@cached(forceinline=True)
def _solve(polynomials: Any, sizes: tuple[float, float, float], omega: Any, x: Any, viscous: bool) -> int:
    """Fill `x` with the solutions, and count those that are far enough from singular."""
    first, second, third = _quartic(polynomials[0]), _quartic(polynomials[1]), _quartic(polynomials[2])
    det, fifth, sixth = _quartic(polynomials[3]), polynomials[3, 5].imag, polynomials[3, 6].real
    sound = 0
    for k in range(len(omega)):
        w = omega[k]
        real, imag = _value(det, w, viscous)
        fourth_power, size = (w * w) * (w * w), sizes[0] + w * w * sizes[2]
        real += fourth_power * (sixth * (w * w))
        if viscous:
            imag, size = imag + fourth_power * (fifth * w), size + w * sizes[1]
        square, cube = real * real + imag * imag, size * size * size
        sound += (square > cube * cube + _UNDERFLOW) & (square < 1 / _UNDERFLOW)
        reciprocal = 1 / square
        inverse = real * reciprocal, -imag * reciprocal
        _store(x, 6 * k, _value(first, w, viscous), inverse)
        _store(x, 6 * k + 2, _value(second, w, viscous), inverse)
        _store(x, 6 * k + 4, _value(third, w, viscous), inverse)
    return sound


@cached()
def _block(start: int, stop: int, arguments: Any) -> None:
    stiffness, damping, mass, load, omega, dofs, out, doubtful = arguments
    matrices = stiffness, damping, mass
    whole = len(dofs) == 3 and dofs[0] == 0 and dofs[1] == 1 and dofs[2] == 2
    # Rows 0 to 2 are the numerators, and row 3 the determinant.
    polynomials, scratch = np.empty((4, 7), np.complex128), np.empty(6 * len(omega))
    for sample in range(start, stop):
        polynomials[:] = 0
        size_k = size_c = size_m = 0.0
        for i in range(3):
            for j in range(3):
                entry, force = _entry(matrices, sample, i, j), load[sample, i]
                size_k = max(size_k, abs(entry[0].real), abs(entry[0].imag))
                size_c, size_m = max(size_c, abs(entry[1].imag)), max(size_m, abs(entry[2].real))
                if i == 0 or force != 0:
                    for power, term in enumerate(_cofactor(matrices, sample, i, j)):
                        polynomials[j, power] += force * term
                        if i == 0:
                            for further, factor in enumerate(entry):
                                polynomials[3, power + further] += factor * term
        x, share = out[sample] if whole else scratch, _CANCELLATION ** (1 / 3)
        sizes = share * size_k, share * size_c, share * size_m
        # Two calls, so that each is compiled for its own case.
        sound = _solve(polynomials, sizes, omega, x, True) if size_c else _solve(polynomials, sizes, omega, x, False)
        doubtful[sample] = sound < len(omega)
        if not whole:
            for j, dof in enumerate(dofs):
                for k in range(len(omega)):
                    place = 2 * (k * len(dofs) + j)
                    out[sample, place], out[sample, place + 1] = x[6 * k + 2 * dof], x[6 * k + 2 * dof + 1]


@cached(parallel=True)
def _driver(start: int, stop: int, size: int, arguments: Any) -> None:
    for b in numba.prange((stop - start + size - 1) // size):
        _block(start + b * size, min(start + (b + 1) * size, stop), arguments)


def sweep(
    stiffness: NDArray[Any],
    damping: NDArray[Any],
    mass: NDArray[Any],
    load: NDArray[Any],
    omega: NDArray[Any],
    dofs: NDArray[Any],
    out: NDArray[Any],
) -> NDArray[np.bool_]:
    """Solve (K + i omega C - omega^2 M) x = F into `out` (n, n_omega, dofs); matrices are (n, 3, 3), and K complex.

    Returns which samples came too close to singular for this rule, and need a pivoted solver.
    """
    n = len(out)
    doubtful = np.empty(n, bool)
    kinds = (stiffness, complex), (damping, float), (mass, float), (load, complex), (omega, float), (dofs, np.intp)
    # Writable, contiguous copies: numba compiles anew for every other kind of array.
    arrays = [np.require(array, kind, ["C", "W"]) for array, kind in kinds]
    launch(_block, _driver, n, 64, _SOLVE_WORK * len(omega), (*arrays, out.reshape(n, -1).view(float), doubtful))
    return doubtful
