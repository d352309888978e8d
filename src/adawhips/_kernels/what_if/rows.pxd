# From a row's values to bins and their costs, and from an answer's bins back to values.

from libc.math cimport INFINITY, ceil, fabs, floor
from libc.stdint cimport int32_t

from .types cimport DUMMIES, LEVELS, NUMBERS, Bin, Lever, ChangeSearch, BinRange


cdef inline bint is_missing(const Lever* lever, const Bin* bins, double x) noexcept nogil:
    """A marker is a gap too, unless answers may use it, as with the zeros of a sparse table."""
    return x != x or (x == lever.marker and bins[lever.gap_bin].low != x)


cdef inline double nearest_in(const Bin* bin, double x) noexcept nogil:
    return bin.high if x > bin.high else x if x >= bin.low else bin.low


cdef inline bint may_move(const Lever* lever, double old, double new) noexcept nogil:
    """A move from a gap, or between levels that have no order, is neither up nor down."""
    if lever.may_rise and lever.may_fall:
        return True
    return new > old and lever.may_rise or new < old and lever.may_fall


cdef inline int32_t own_bin(const Lever* lever, const Bin* bins, const double* row) noexcept nogil:
    cdef int32_t bin, low = lever.first_bin, high = lever.gap_bin - 1
    cdef double x = row[lever.column]
    if lever.kind == DUMMIES:
        for bin in range(low, high):
            if row[bins[bin].column] == 1:
                return bin
        return high if x == x else lever.gap_bin
    if x != x or x == lever.marker:
        return lever.gap_bin
    if lever.kind == LEVELS:
        return low + <int32_t>x if 0 <= x < high - low else high
    while low < high:
        bin = (low + high) // 2
        if x <= bins[bin].key:
            high = bin
        else:
            low = bin + 1
    return low


cdef inline void price_numbers(
    ChangeSearch* search, const Lever* lever, int32_t own, double x
) noexcept nogil:
    """Any change of a gap or of an infinite value counts 1. What is added only breaks ties."""
    cdef bint missing = is_missing(lever, search.bins, x)
    cdef double new, cost, old = lever.middle if missing else x
    cdef int32_t bin
    for bin in range(lever.first_bin, lever.gap_bin + 1):
        new = nearest_in(search.bins + bin, old)
        cost = fabs(new - old) * lever.scale
        if missing:
            cost = 1 + cost / 1024 if lever.may_rise and lever.may_fall else INFINITY
        elif cost == INFINITY:
            cost = 1 + fabs(bin - own) * 1e-9
        search.costs[bin] = cost if cost < INFINITY and may_move(lever, old, new) else INFINITY
        search.n_columns[bin] = 1


cdef inline void price_levels(ChangeSearch* search, const Lever* lever, int32_t own) noexcept nogil:
    cdef const Bin* bins = search.bins
    cdef int32_t bin
    cdef bint allowed
    for bin in range(lever.first_bin, lever.gap_bin + 1):
        allowed = bins[bin].low == bins[bin].low and may_move(lever, bins[own].key, bins[bin].key)
        search.costs[bin] = 1.0 if allowed else INFINITY
        search.n_columns[bin] = 1


cdef inline void price_dummies(
    ChangeSearch* search, const Lever* lever, int32_t own, const double* row
) noexcept nogil:
    cdef const Bin* bins = search.bins
    cdef int32_t bin
    cdef bint may_leave = bins[own].high == bins[own].high
    for bin in range(lever.first_bin, lever.gap_bin - 1):  # a row that is not one-hot stays so
        may_leave &= row[bins[bin].column] == (bin == own)
    for bin in range(lever.first_bin, lever.gap_bin + 1):
        search.n_columns[bin] = (bins[own].column >= 0) + (bins[bin].column >= 0)
        search.costs[bin] = INFINITY
        if may_leave and bins[bin].low == bins[bin].low:
            search.costs[bin] = search.n_columns[bin]


cdef inline void price_row(ChangeSearch* search, const double* row) noexcept nogil:
    """Find the row's point, and the cost of every bin."""
    cdef const Lever* lever
    cdef Py_ssize_t at
    cdef int32_t own
    for at in range(search.trees.n_levers):
        lever = search.levers + at
        own = search.own[at] = own_bin(lever, search.bins, row)
        if lever.kind == NUMBERS:
            price_numbers(search, lever, own, row[lever.column])
        elif lever.kind == LEVELS:
            price_levels(search, lever, own)
        else:
            price_dummies(search, lever, own, row)
        search.costs[own], search.n_columns[own] = 0.0, 0
        search.is_ordered[at] = lever.kind == NUMBERS and search.costs[lever.gap_bin] == INFINITY
        search.windows[at] = BinRange(lever.first_bin, lever.gap_bin)


cdef inline double shortened(const Bin* bin, double old, double new) noexcept nogil:
    """The number with the fewest decimals in the bin that lengthens the move by under 1%."""
    cdef double rounded, scale = 1.0
    for _ in range(16):
        rounded = (ceil(new * scale) if new > old else floor(new * scale)) / scale + 0.0
        if fabs(rounded - new) < 0.01 * fabs(new - old) and bin.low <= rounded <= bin.high:
            return rounded
        scale *= 10
    return new


cdef inline void write_answer(const ChangeSearch* search, double* row) noexcept nogil:
    """Change the row to the nearest values in the best point's bins."""
    cdef const Lever* lever
    cdef const Bin* bins = search.bins
    cdef Py_ssize_t at
    cdef int32_t own, bin
    cdef double x
    for at in range(search.trees.n_levers):
        lever, own, bin = search.levers + at, search.own[at], search.best.bins[at]
        if bin == own:
            continue
        if lever.kind == NUMBERS:
            x = row[lever.column]
            x = lever.middle if is_missing(lever, bins, x) else x
            row[lever.column] = nearest_in(bins + bin, x)
            if lever.is_continuous:
                row[lever.column] = shortened(bins + bin, x, row[lever.column])
        elif lever.kind == LEVELS:
            row[lever.column] = bin - lever.first_bin
        else:
            if bins[own].column >= 0:
                row[bins[own].column] = 0
            if bins[bin].column >= 0:
                row[bins[bin].column] = 1
