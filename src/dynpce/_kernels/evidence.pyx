"""The marginal likelihood of ridge regression whose log prior variances are linear in a few parameters.

Matrices of terms are (terms, runs), which BLAS sees as runs by terms.
"""

from libc.math cimport sqrt
from libc.stdlib cimport free, malloc
from scipy.linalg.cython_blas cimport dsyrk, dtrmm
from scipy.linalg.cython_lapack cimport dpotrf, dtpqrt, dtrtri

from dynpce._kernels.vectors cimport add_multiple, dot

# Variances up to this many times the noise go into the kernel matrix. Larger ones would drown it in round-off.
cdef double SQUARABLE = 1e10
# A term with less information than this, of at most 1 or so, adds nothing to the curvature.
cdef double NEGLIGIBLE = 1e-5
cdef int PANEL = 16


def features(const int[:, ::1] indices, int degrees, int[::1] starts, int[::1] columns, double[::1] values):
    """Write the sparse rows of F, where log variance = base + F theta. Each of `degrees` has a parameter per input.

    For a term of total degree p in q of the d inputs, the columns of F hold: 1, q - 1 and p - q; for each active input
    1, its degree - 1, and 1 if that is even; 1 for each active input's degree; 1 for each active pair.
    """
    cdef Py_ssize_t d = indices.shape[1], term, i, j, k, q, place = 0
    cdef int p, degree
    cdef int* active = <int*> malloc(d * sizeof(int))
    if active == NULL:
        raise MemoryError()
    with nogil:
        for term in range(indices.shape[0]):
            starts[term] = place
            p = q = 0
            for j in range(d):
                if indices[term, j]:
                    active[q] = j
                    p, q = p + indices[term, j], q + 1
            if q == 0:
                continue
            for k in range(3):
                columns[place + k] = k
            values[place], values[place + 1], values[place + 2] = 1, q - 1, p - q
            place += 3
            for k in range(q):
                j = active[k]
                degree = indices[term, j]
                for i in range(3):
                    columns[place + i] = 3 + 3 * j + i
                values[place], values[place + 1], values[place + 2] = 1, degree - 1, degree % 2 == 0
                columns[place + 3], values[place + 3] = 3 + 3 * d + degrees * j + degree - 1, 1
                place += 4
                for i in range(k):
                    columns[place], values[place] = 3 + (3 + degrees) * d + j * (j - 1) // 2 + active[i], 1
                    place += 1
        starts[indices.shape[0]] = place
    free(active)


def factorise(
    const double[:, ::1] design, const double[::1] variances, double noise, double[:, ::1] scaled, double[:, ::1] factor
):
    """Fill `scaled` with the terms times their deviations, and `factor` with L: L L^T = scaled^T scaled + noise I.

    Only the lower triangle of `factor` is written. Returns False if the matrix is not definite in floating point.
    """
    cdef int terms = design.shape[0], n = design.shape[1], large = 0, panel = min(PANEL, n), zero = 0, info = 0
    cdef Py_ssize_t term, i, k = 0
    cdef double one = 1, nothing = 0, deviation
    for term in range(terms):
        large += variances[term] > SQUARABLE * noise
    cdef double* rows = <double*> malloc((<size_t> large + 2 * panel) * n * sizeof(double))
    if rows == NULL:
        raise MemoryError()
    with nogil:
        for term in range(terms):
            deviation = 0 if variances[term] > SQUARABLE * noise else sqrt(variances[term])
            for i in range(n):
                scaled[term, i] = deviation * design[term, i]
        dsyrk("U", "N", &n, &terms, &one, &scaled[0, 0], &n, &nothing, &factor[0, 0], &n)
        for i in range(n):
            factor[i, i] += noise
        dpotrf("U", &n, &factor[0, 0], &n, &info)
        if large and not info:
            # The large terms join by a QR update, which does not square them.
            for term in range(terms):
                if variances[term] > SQUARABLE * noise:
                    deviation = sqrt(variances[term])
                    for i in range(n):
                        scaled[term, i] = rows[i * large + k] = deviation * design[term, i]
                    k += 1
            dtpqrt(
                &large, &n, &zero, &panel, &factor[0, 0], &n, rows, &large,
                rows + large * n, &panel, rows + (large + panel) * n, &info,
            )
    free(rows)
    return info == 0


def whiten(double[:, ::1] factor, double[:, ::1] scaled):
    """Replace `factor` L by its inverse, and each row v of `scaled` by L^-1 v."""
    cdef int terms = scaled.shape[0], n = scaled.shape[1], info
    cdef double one = 1
    with nogil:
        dtrtri("U", "N", &n, &factor[0, 0], &n, &info)
        dtrmm("L", "U", "T", "N", &n, &terms, &one, &factor[0, 0], &n, &scaled[0, 0], &n)


def information(
    const double[:, ::1] whitened, const double[::1] weights,
    const int[::1] starts, const int[::1] columns, const double[::1] values, double[:, ::1] out,
):
    """Add F^T diag(weights) whitened to `out` (parameters, runs)."""
    cdef Py_ssize_t n = whitened.shape[1], term, k
    cdef const double* row
    with nogil:
        for term in range(whitened.shape[0]):
            row = &whitened[term, 0]
            if weights[term] * weights[term] * dot(row, row, n) > NEGLIGIBLE:
                for k in range(starts[term], starts[term + 1]):
                    if values[k] != 0:
                        add_multiple(&out[columns[k], 0], values[k] * weights[term], row, n)
