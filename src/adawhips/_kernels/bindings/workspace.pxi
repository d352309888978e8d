# The threads' scratch memory.


cdef class Workspace(Holder):
    """One thread's scratch. It is reused, because `sums` can be large and is left clean."""

    cdef Work work
    cdef Py_ssize_t n_entries

    def __init__(self, Forest forest, Py_ssize_t longest, is_banned=()):
        cdef Work* work = &self.work
        cdef const Trees* trees
        cdef Py_ssize_t n_trees = 0 if forest is None else forest.trees.n_trees
        if forest is not None:
            trees = &forest.trees
            work.rows = <double*>self.allocate(BLOCK * trees.n_columns, sizeof(double))
            work.input_values = <double*>self.allocate(BLOCK * trees.n_inputs, sizeof(double))
            work.bins = <int8_t*>self.allocate(BLOCK * trees.sweep.n_scales, sizeof(int8_t))
            work.scores = <double*>self.allocate(BLOCK * trees.n_classes, sizeof(double))
            work.leaves = <int32_t*>self.allocate(BLOCK * trees.n_trees, sizeof(int32_t))
            work.kept = <int32_t*>self.allocate(trees.n_trees, sizeof(int32_t))
            work.moved_row = <double*>self.allocate(trees.n_columns, sizeof(double))
            work.moved_leaves = <int32_t*>self.allocate(trees.n_trees, sizeof(int32_t))
        cdef double[::1] sums = np.append(np.where(is_banned, 0.0, -0.0), 0.0)
        self.held.append(sums)
        work.sums = &sums[0]
        work.shares = <double*>self.allocate(longest + SEGMENT_STEPS, sizeof(double))
        work.touched = <int32_t*>self.allocate(longest + n_trees + SEGMENT_STEPS, sizeof(int32_t))
        work.unsorted = <Weighted*>self.allocate((longest + 1), sizeof(Weighted))
        work.ranked = <Weighted*>self.allocate(longest, sizeof(Weighted))
        work.left_masks = <const uint64_t**>self.allocate(longest, sizeof(void*))
        work.draft.term = <int32_t*>self.allocate(longest, sizeof(int32_t))
        work.draft.condition = <int32_t*>self.allocate(longest, sizeof(int32_t))
        work.conditions = <Condition*>self.allocate(longest, sizeof(Condition))
        work.spaces = <Space*>self.allocate(longest, sizeof(Space))
        work.condition_flags = <uint8_t*>self.allocate(longest, sizeof(uint8_t))

    cdef void make_room_for(self, const Book* book) except *:
        if book.n_entries > self.n_entries:
            self.work.entries = <EntryState*>self.allocate(book.n_entries, sizeof(EntryState))
            self.n_entries = book.n_entries

    def __dealloc__(self):
        free(self.work.masks)
        free(self.work.records)


cdef class Team:
    """Workspaces borrowed from a pool for one call, so that calls may run side by side."""

    cdef list pool, members
    cdef Work** works

    def __init__(self, list pool, make, int n_threads):
        cdef Workspace member
        self.pool, self.members = pool, []
        self.works = <Work**>calloc(n_threads, sizeof(Work*))
        if self.works == NULL:
            raise MemoryError()
        for thread in range(n_threads):
            member = pool.pop() if pool else make()
            member.work.n_records, member.work.out_of_memory = 0, False
            self.members.append(member)
            self.works[thread] = &member.work

    cdef void release(self) except *:
        cdef Workspace member
        self.pool.extend(self.members)
        for member in self.members:
            if member.work.out_of_memory:
                raise MemoryError("No memory is left for the rules. Explain fewer rows at once.")

    def __dealloc__(self):
        free(self.works)
