"""Single passes over blocks of samples: range checks, moments, errors and quantile windows."""

from dynpce._kernels.vectors cimport target

cdef enum:
    # Rows that share one load and one store of the sums.
    ROWS = 4


def first_outside(const double[:, ::1] x, const double[:, ::1] bounds):
    """The first row of `x` with a value that is NaN or not within `bounds` (2, columns); -1 if there is none."""
    cdef Py_ssize_t i, j
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            if not bounds[0, j] <= x[i, j] <= bounds[1, j]:
                return i
    return -1


def add_moments(const double[:, ::1] values, const double[::1] shift, double[:, ::1] sums):
    """Add each column's sum of (value - shift) to sums[0], and of its square to sums[1]."""
    cdef Py_ssize_t i = 0, n = values.shape[0], columns = values.shape[1]
    with nogil:
        while i + ROWS <= n:
            add_rows(&sums[0, 0], &sums[1, 0], &values[i, 0], &shift[0], ROWS, columns)
            i += ROWS
        for i in range(i, n):
            add_rows(&sums[0, 0], &sums[1, 0], &values[i, 0], &shift[0], 1, columns)


cdef inline void add_rows(
    target first, target second, const double* rows, const double* shift, Py_ssize_t count, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double deviation, total, square
    for j in range(n):
        total, square = first[j], second[j]
        for i in range(count):
            deviation = rows[i * n + j] - shift[j]
            total += deviation
            square += deviation * deviation
        first[j], second[j] = total, square


def add_squared_differences(const double[:, ::1] first, const double[:, ::1] second, double[::1] sums):
    """Add each column's sum of (first - second)^2 to `sums`."""
    cdef Py_ssize_t i, j
    cdef double difference
    with nogil:
        for i in range(first.shape[0]):
            for j in range(first.shape[1]):
                difference = first[i, j] - second[i, j]
                sums[j] += difference * difference


def leave_one_out(const double[:, ::1] y, const double[::1] freedom, double[:, ::1] residuals, double[::1] squares):
    """Turn least-squares `residuals` into each run's prediction without it, and add its squared error to `squares`."""
    cdef Py_ssize_t i, j
    cdef double factor, error
    with nogil:
        for i in range(y.shape[0]):
            factor = 1 / freedom[i]
            for j in range(y.shape[1]):
                error = residuals[i, j] * factor
                squares[j] += error * error
                residuals[i, j] = y[i, j] - error


def fill_windows(
    const double[:, ::1] values, const double[::1] low, const double[::1] high,
    double[::1] below, Py_ssize_t[::1] size, double[:, ::1] kept,
):
    """Keep each column's values that lie strictly between its `low` and `high`, and count those up to `low`.

    Stops after the row that fills a column's row of `kept`, and returns the number of rows taken.
    """
    cdef Py_ssize_t i = 0, j, columns = values.shape[1], room = kept.shape[1]
    cdef const double* row
    cdef bint full = False
    with nogil:
        while i < values.shape[0] and not full:
            row = &values[i, 0]
            count_below(&below[0], row, &low[0], columns)
            for j in range(columns):
                # One branch, rarely taken, in place of two that the processor cannot predict.
                if <int> (row[j] > low[j]) + <int> (row[j] < high[j]) == 2:
                    kept[j, size[j]] = row[j]
                    size[j] += 1
                    full |= size[j] == room
            i += 1
    return i


cdef inline void count_below(target below, const double* row, const double* low, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        below[j] += 1.0 if row[j] <= low[j] else 0.0
