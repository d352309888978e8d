# Making bitsets of rows, and counting rules on them.


def bin_column(const double[::1] values, const double[::1] cuts):
    """For each value, the first cut that sends it left; and each bin's least and greatest value.

    Missing values join the last bin, which no cut sends left.
    """
    cdef Py_ssize_t i, start, lanes, n_cuts = cuts.shape[0], n = values.shape[0]
    cdef const double* first = &cuts[0] if n_cuts else <const double*>NULL
    bins_array = np.empty(values.shape[0], np.int32)
    least_array, greatest_array = np.full(n_cuts + 1, INFINITY), np.full(n_cuts + 1, -INFINITY)
    cdef int32_t[::1] bins = bins_array
    cdef double[::1] least = least_array, greatest = greatest_array
    cdef double x[LANES]
    cdef Py_ssize_t at[LANES]
    with nogil:
        start = 0
        while start < n:
            lanes = min(<Py_ssize_t>LANES, n - start)
            for i in range(LANES):
                x[i] = values[min(start + i, n - 1)]
                if x[i] == -INFINITY:
                    x[i] = -DBL_MAX  # as in the walk
            cuts_exceeded(first, n_cuts, x, at)
            for i in range(lanes):
                bins[start + i] = <int32_t>at[i]
                if x[i] < least[at[i]]:
                    least[at[i]] = x[i]
                if x[i] > greatest[at[i]]:
                    greatest[at[i]] = x[i]
            start += LANES
    return bins_array, least_array, greatest_array


def fill_prefixes(const int32_t[::1] bins, const int32_t[::1] mask_of_bin, uint64_t[:, ::1] masks):
    """Set row i in the mask of its bin and in all later masks, which must start out empty."""
    cdef Py_ssize_t i, k
    check_range(bins, mask_of_bin.shape[0], "bins")
    check_range([bins.shape[0]], 64 * masks.shape[1] + 1, "rows")
    with nogil:
        for i in range(bins.shape[0]):
            k = mask_of_bin[bins[i]]
            if 0 <= k < masks.shape[0]:
                masks[k, i >> 6] |= (<uint64_t>1) << (i & 63)
        for k in range(1, masks.shape[0]):
            for i in range(masks.shape[1]):
                masks[k, i] |= masks[k - 1, i]


def short_thresholds(
    const double[::1] cuts, const double[::1] below, const double[::1] above,
    const double[::1] resolution,
):
    cdef Py_ssize_t i, n = min(cuts.shape[0], below.shape[0], above.shape[0], resolution.shape[0])
    cdef double[::1] out = np.empty(n)
    with nogil:
        for i in range(n):
            out[i] = short_threshold(cuts[i], below[i], above[i], resolution[i])
    return np.asarray(out)


def count_rules(
    const uint64_t[:, ::1] term_masks, const int64_t[::1] offsets, const int64_t[::1] term_ids,
    const int64_t[::1] rules, const uint64_t[:, ::1] within, const int64_t[::1] within_of_rule,
):
    """For each listed rule, how many rows of its `within` bitset pass all its terms."""
    cdef Py_ssize_t i, j, last, words = within.shape[1]
    cdef int64_t[::1] counts = np.zeros(rules.shape[0], np.int64)
    cdef uint64_t[::1] scratch = np.empty(words, np.uint64)
    cdef const uint64_t* mask
    cdef const uint64_t* final
    if words % 8 or term_masks.shape[1] != words or within_of_rule.shape[0] != rules.shape[0]:
        raise ValueError("The core got bitsets of unequal lengths.")
    check_range(rules, offsets.shape[0] - 1, "rules")
    check_range(offsets, term_ids.shape[0] + 1, "offsets")
    check_range(term_ids, term_masks.shape[0], "terms")
    check_range(within_of_rule, within.shape[0], "bitsets")
    with nogil:
        for i in range(rules.shape[0] if words else 0):
            mask = &within[within_of_rule[i], 0]
            last = offsets[rules[i] + 1] - 1
            for j in range(offsets[rules[i]], last):
                store_and(&scratch[0], mask, &term_masks[term_ids[j], 0], 0, words)
                mask = &scratch[0]
            final = &term_masks[term_ids[last], 0] if last >= offsets[rules[i]] else mask
            counts[i] = count_all(mask, final, words)
    return np.asarray(counts)


def distinct_runs(const int64_t[::1] offsets, const int64_t[::1] items):
    """Number the distinct runs items[offsets[i]:offsets[i + 1]] in order of first appearance.

    Returns each run's number, and the first run with each number.
    """
    cdef Py_ssize_t i, j, size, other, n_distinct = 0, n = offsets.shape[0] - 1
    cdef uint64_t slot, wrap = (<uint64_t>1 << (2 * <object>n).bit_length()) - 1
    cdef int64_t[::1] table = np.full(wrap + 1, -1, np.int64)
    cdef int64_t[::1] numbers = np.empty(n, np.int64), firsts = np.empty(n, np.int64)
    check_range(offsets, items.shape[0] + 1, "offsets")
    with nogil:
        for i in range(n):
            size = offsets[i + 1] - offsets[i]
            slot = 0
            for j in range(offsets[i], offsets[i + 1]):
                slot = (slot + <uint64_t>items[j] + 1) * 0x9e3779b97f4a7c15ULL
                slot ^= slot >> 32
            while table[slot & wrap] >= 0:
                other = offsets[firsts[table[slot & wrap]]]
                if offsets[firsts[table[slot & wrap]] + 1] - other == size:
                    j = 0
                    while j < size and items[other + j] == items[offsets[i] + j]:
                        j += 1
                    if j >= size:
                        break
                slot += 1
            if table[slot & wrap] < 0:
                table[slot & wrap], firsts[n_distinct] = n_distinct, i
                n_distinct += 1
            numbers[i] = table[slot & wrap]
    return np.asarray(numbers), np.asarray(firsts)[:n_distinct]


cdef class RowBits(Holder):
    """The kernels' view of `SortedRows`, and of their `SplitMasks` if any are given."""

    cdef Bitsets rows

    def __init__(self, ordered, masks=None, planes=None):
        cdef Bitsets* rows = &self.rows
        rows.words, rows.n_rows = len(ordered.valid), ordered.n_rows
        rows.n_classes = len(ordered.class_start) - 1
        rows.class_start = hold_longs(self, ordered.class_start, -1)
        rows.class_size = hold_longs(self, ordered.class_size, rows.n_classes)
        rows.valid = hold_words(self, ordered.valid, (ordered.class_start.max() + 7) // 8 * 8)
        rows.outcomes = hold_words(self, ordered.outcomes, rows.n_classes * rows.words)
        if masks is not None:
            rows.masks = hold_words(self, masks.masks, len(masks.masks) * rows.words)
            rows.mask_of = hold_ints(self, masks.mask_of, -1)
            rows.extra = hold_longs(self, masks.extra, 2 * len(masks.mask_of))
            rows.extra_rows = hold_ints(self, masks.extra_rows, -1)
            rows.special = hold_ints(self, masks.special, -1)
        if planes is not None:
            rows.n_resamples, rows.n_planes = planes.shape[:2]
            rows.planes = hold_words(self, planes, rows.n_resamples * rows.n_planes * rows.words)

    def score(self, const uint64_t[:, ::1] term_masks not None, int32_t label, double tolerance):
        """Prune and count the rule whose terms these rows pass. A tolerance of -inf keeps them all.

        Returns the terms kept, their spaces as (m, n, usual class), and (m, n, observed).
        """
        cdef const Bitsets* rows = &self.rows
        cdef Py_ssize_t i, k = term_masks.shape[0]
        cdef Workspace workspace = Workspace(None, k)
        cdef Work* work = &workspace.work
        cdef uint64_t* scratch = <uint64_t*>workspace.allocate((k + 1) * rows.words, 8)
        cdef const uint64_t* covered = rows.valid
        check_range([label], rows.n_classes, "a label")
        if term_masks.shape[1] != rows.words:
            raise ValueError("The core got bitsets of unequal lengths.")
        for i in range(k):
            work.conditions[i] = Condition(&term_masks[i, 0], 0, Key(0, 0), i)
        cdef Counts counts = prune_conditions(rows, tolerance, label, &k, scratch, work)
        for i in range(k):
            store_and(scratch, covered, work.conditions[i].mask, 0, rows.words)
            covered = scratch
        return (
            [work.conditions[i].place for i in range(k)],
            [(work.spaces[i].m, work.spaces[i].n, work.spaces[i].label) for i in range(k)],
            (counts.m, counts.n, count_observed(rows, label, covered)),
        )
