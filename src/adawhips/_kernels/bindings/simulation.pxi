# Making up rows from the cells of near neighbours.

cdef enum:
    RANK_COLUMNS = 64  # that a distance is measured on; a row of them is one cache line

ctypedef fused Cell:
    float
    double


cdef inline int32_t rank_distance(const uint8_t* a, const uint8_t* b) noexcept nogil:
    cdef int32_t total = 0
    cdef Py_ssize_t j
    for j in range(RANK_COLUMNS):  # in the form that compilers vectorise
        total += abs(<int>a[j] - <int>b[j])
    return total


cdef inline void note_neighbour(
    int32_t* distances, int32_t* rows, Py_ssize_t k, int32_t distance, Py_ssize_t row
) noexcept nogil:
    """Insert a row among the k nearest so far, of which the first stays in its place."""
    cdef Py_ssize_t place = k - 1
    while distance < distances[place - 1]:
        distances[place], rows[place] = distances[place - 1], rows[place - 1]
        place -= 1
    distances[place], rows[place] = distance, <int32_t>row


def nearest_rows(const uint8_t[:, ::1] ranks not None, Py_ssize_t k):
    """For each row the k nearest by city-block distance, itself first. Then the earlier wins."""
    cdef Py_ssize_t i, j, n = ranks.shape[0]
    cdef int32_t distance
    if ranks.shape[1] != RANK_COLUMNS or not 0 < k <= n:
        raise ValueError(f"The core got ranks of {ranks.shape[1]} columns, or no {k} rows.")
    cdef int32_t[:, ::1] nearest = np.empty((n, k), np.int32)
    cdef int32_t[:, ::1] distances = np.full((n, k), 2**30, np.int32)
    with nogil:
        for i in range(n):
            distances[i, 0], nearest[i, 0] = -1, <int32_t>i
        for i in range(n):
            for j in range(i + 1, n):
                distance = rank_distance(&ranks[i, 0], &ranks[j, 0])
                if distance < distances[i, k - 1]:
                    note_neighbour(&distances[i, 0], &nearest[i, 0], k, distance, j)
                if distance < distances[j, k - 1]:
                    note_neighbour(&distances[j, 0], &nearest[j, 0], k, distance, i)
    return np.asarray(nearest)


def mix_rows(
    const Cell[:, ::1] cells not None, const int32_t[:, ::1] donors not None,
    const uint64_t[::1] row_seeds not None, const uint64_t[::1] column_seeds not None,
):
    """Row i takes each cell from one of the rows donors[i]. Columns with one seed pick alike."""
    cdef Py_ssize_t i, j, n = donors.shape[0], width = cells.shape[1]
    cdef uint64_t pick, k = donors.shape[1], last = cells.shape[0] - 1
    if row_seeds.shape[0] != n or column_seeds.shape[0] != width or not k or n and not len(cells):
        raise ValueError("The core got seeds that do not fit the rows.")
    cdef Cell[:, ::1] mixed = np.empty((n, width), np.float32 if Cell is float else np.float64)
    with nogil:
        for i in range(n):
            for j in range(width):
                pick = ((row_seeds[i] * column_seeds[j]) >> 32) * k >> 32
                mixed[i, j] = cells[min(<uint64_t>donors[i, pick], last), j]  # never out of bounds
    return np.asarray(mixed)
