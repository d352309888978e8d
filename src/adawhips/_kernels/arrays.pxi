# Between Python's objects and the kernels' pointers and records.

FLAGS = {
    "right": RIGHT, "missing": MISSING, "marker": MARKER, "marked": MARKED,
    "categorical": CATEGORICAL, "banned": BANNED,
}
PROBE = np.dtype(
    [("missing", "f8"), ("marker", "f8"), ("lookup", "i8"), ("column", "i4"), ("n_levels", "i4")]
)
FORK = np.dtype([("scale", "i4"), ("rank", "i1"), ("first", "u1"), ("n_left", "u1")], align=True)
ROW_RECORD = np.dtype(
    [("margin", "f8"), ("start", "i8")]
    + [(name, "i4") for name in ("n_terms", "label", "doubtful", "m", "n", "observed")]
    + [(name, "i4") for name in ("holdout_m", "holdout_n", "holdout_observed", "worker")]
)
TERM_RECORD = np.dtype(
    [("threshold", "f8"), ("row_value", "f8")]
    + [(name, "i4") for name in ("column", "flags", "term", "m", "n", "label")]
)


cdef class Holder:
    """Keeps alive the arrays that its pointers lead into."""

    cdef list held

    def __cinit__(self):
        self.held = []

    cdef void* hold(self, array, dtype, Py_ssize_t size) except? NULL:
        if array is None:
            return NULL
        array = np.require(array, dtype, ["C", "A"])
        if size >= 0 and array.size != size:
            raise ValueError(f"The core got an array of {array.size} items; expected {size}.")
        self.held.append(array)
        return <void*><size_t>array.ctypes.data

    cdef void* new(self, dtype, Py_ssize_t size) except NULL:
        return self.hold(np.zeros(size + 1, dtype), dtype, -1)


cdef Matrix as_matrix(X, Py_ssize_t n_columns) except *:
    cdef const float[:, :] single
    cdef const double[:, :] wide
    if X.shape[1] != n_columns or not X.flags.aligned:
        raise ValueError(f"The core got rows of shape {X.shape}; expected {n_columns} columns.")
    if X.size == 0:
        return Matrix(NULL, 0, 0, 0, False)
    if X.itemsize == 4:
        single = X
        return Matrix(
            <const char*>&single[0, 0], single.shape[0], single.strides[0], single.strides[1], True
        )
    wide = X
    return Matrix(<const char*>&wide[0, 0], wide.shape[0], wide.strides[0], wide.strides[1], False)


def filled(type kind not None, tuple values not None):
    """A frozen dataclass with slots, several times as fast as by its __init__, and unchecked."""
    cdef Py_ssize_t i
    made = object.__new__(kind)
    if len(values) != len(kind.__slots__):
        raise TypeError(f"{kind.__name__} got {len(values)} values; expected one for each field.")
    for i, name in enumerate(<tuple?>kind.__slots__):
        PyObject_GenericSetAttr(made, name, values[i])
    return made


cdef void check_range(indices, Py_ssize_t stop, what) except *:
    indices = np.asarray(indices)
    if indices.size and not 0 <= indices.min() <= indices.max() < stop:
        raise ValueError(f"The core got {what} outside the range 0 to {stop - 1}.")
