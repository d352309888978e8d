# Between Python's objects and the kernels' pointers and records.

FLAGS = {
    "right": RIGHT, "missing": MISSING, "marker": MARKER, "marked": MARKED,
    "categorical": CATEGORICAL, "banned": BANNED, "continues": CONTINUES, "unseen": UNSEEN,
}


cdef dict record_dtypes():
    """NumPy's dtypes of the structs that cross into Python, taken from the structs themselves."""
    cdef NodeInput node_input
    cdef SweepNode sweep_node
    cdef Familiar familiar
    cdef Branch branch
    cdef RowRecord row
    cdef RuleRecord rule
    cdef TermRecord term
    return {
        "NODE_INPUT": np.asarray(<NodeInput[:1]>&node_input).dtype,
        "SWEEP_NODE": np.asarray(<SweepNode[:1]>&sweep_node).dtype,
        "ROW_RECORD": np.asarray(<RowRecord[:1]>&row).dtype,
        "RULE_RECORD": np.asarray(<RuleRecord[:1]>&rule).dtype,
        "FAMILIAR": np.asarray(<Familiar[:1]>&familiar).dtype,
        "BRANCH": np.asarray(<Branch[:1]>&branch).dtype,
        "TERM_RECORD": np.asarray(<TermRecord[:1]>&term).dtype,
    }


DTYPES = record_dtypes()

ctypedef fused Item:
    uint8_t
    int32_t
    int64_t
    uint64_t
    double
    NodeInput
    SweepNode
    Familiar
    Branch
    RuleRecord
    TermRecord


cdef class Holder:
    """Keeps alive the memory that its pointers lead into."""

    cdef list held

    def __cinit__(self):
        self.held = []

    cdef void* allocate(self, Py_ssize_t n_items, Py_ssize_t item_size) except NULL:
        """Zeroed scratch that starts on a cache line, with room for one item more."""
        cdef uint8_t[::1] block = np.zeros((n_items + 1) * item_size + 64, np.uint8)
        self.held.append(block)
        return &block[-<size_t>&block[0] & 63]


cdef const Item* hold(Holder holder, const Item[::1] view, Py_ssize_t size) except? NULL:
    """A pointer into an array of the right type and, unless `size` is -1, of that size."""
    if view is None:
        return NULL
    if 0 <= size != view.shape[0]:
        raise ValueError(f"The core got an array of {view.shape[0]} items; expected {size}.")
    holder.held.append(view)
    return &view[0] if view.shape[0] else NULL


def flat(array, dtype):
    """Any array as the one-dimensional view that `hold` takes; None stays None."""
    return None if array is None else np.require(array, dtype, ["C", "A"]).ravel()


cdef const uint8_t* hold_bytes(Holder holder, array, Py_ssize_t size) except? NULL:
    return hold[uint8_t](holder, flat(array, np.uint8), size)


cdef const int32_t* hold_ints(Holder holder, array, Py_ssize_t size) except? NULL:
    return hold[int32_t](holder, flat(array, np.int32), size)


cdef const int64_t* hold_longs(Holder holder, array, Py_ssize_t size) except? NULL:
    return hold[int64_t](holder, flat(array, np.int64), size)


cdef const uint64_t* hold_words(Holder holder, array, Py_ssize_t size) except? NULL:
    return hold[uint64_t](holder, flat(array, np.uint64), size)


cdef const double* hold_doubles(Holder holder, array, Py_ssize_t size) except? NULL:
    return hold[double](holder, flat(array, np.float64), size)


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
    cdef tuple names = kind.__match_args__
    if len(values) != len(names):
        raise TypeError(f"{kind.__name__} got {len(values)} values; expected one for each field.")
    for i, name in enumerate(names):
        PyObject_GenericSetAttr(made, name, values[i])
    return made


cdef void check_range(indices, Py_ssize_t stop, what) except *:
    indices = np.asarray(indices)
    if indices.size and not 0 <= indices.min() <= indices.max() < stop:
        raise ValueError(f"The core got {what} outside the range 0 to {stop - 1}.")
