# The whole method over many rows, and its steps one at a time.


cdef class Engine(Holder):
    """A forest, its weighed paths and the bitsets of the rows that rules are counted on."""

    cdef Forest forest
    cdef WeighedPaths weighed
    cdef RowMasks reference, holdout, guide
    cdef Splits splits
    cdef Options options
    cdef list pool
    cdef object flags

    def __init__(
        self, Forest forest not None, WeighedPaths weighed not None, splits,
        RowMasks reference not None, RowMasks holdout, RowMasks guide not None, options,
    ):
        cdef Py_ssize_t n = len(splits.cut)
        self.forest, self.weighed, self.pool = forest, weighed, []
        self.reference, self.holdout, self.guide = reference, holdout, guide
        self.flags = splits.flags.ravel()
        self.splits = Splits(
            n,
            hold_ints(self, splits.column, n),
            hold_bytes(self, self.flags, 2 * n),
            hold_doubles(self, splits.cut, n),
            hold_doubles(self, splits.below, n),
            hold_doubles(self, splits.above, n),
            hold_doubles(self, splits.threshold, n),
        )
        self.options = Options(
            options.target_stability, options.top_fraction, options.tolerance,
            options.coverage_weight, min(options.max_terms or 2**30, 2**30),
            options.search == "beam",
        )

    cdef Team team(self, int n_threads):
        longest = self.forest.total_depth + LONGEST
        return Team(
            self.pool, lambda: Workspace(self.forest, longest, self.flags & BANNED), n_threads
        )

    cdef Team team_with_memo(self, int n_threads, int64_t call):
        cdef Team team = self.team(n_threads)
        cdef Workspace member
        for member in team.members if self.reference.rows.words >= MEMO_FROM_WORDS else ():
            if member.work.memo == NULL:
                member.work.memo = <Memo*>member.allocate(MEMO_SIZE, sizeof(Memo))
            member.work.memo_rows, member.work.call = &self.reference.rows, call
        return team

    cdef inline void search(self, Py_ssize_t n_touched, int32_t label, Work* work) noexcept nogil:
        """From the summed terms to a draft."""
        cdef const Bitsets* rows = &self.reference.rows
        cdef Options options = self.options
        cdef Py_ssize_t i, n = rank_terms(
            n_touched, options.top_fraction, CANDIDATES if options.beam else 1, work
        )
        if options.beam:
            search_beam(&self.guide.rows, rows.n_rows, &self.splits, &options, label, n, work)
            if not rows.n_resamples:
                return
            # The merge puts the beam's terms, all of them, to the bootstrap test on real rows.
            n, options.target_stability = work.draft.n_members, 1.0
            for i in range(n):
                work.ranked[i].term = work.draft.term[i]
        merge_rule(rows, &self.splits, &options, label, n, work)

    cdef inline void explain_row(
        self, const double* row, const int32_t* leaves, Work* work, RowRecord* out
    ) noexcept nogil:
        cdef const Trees* trees = &self.forest.trees
        cdef const Bitsets* rows = &self.reference.rows
        cdef const Splits* splits = &self.splits
        cdef int32_t observed = 0, label = out.label
        cdef double margin
        cdef Counts counts
        cdef const Paths* paths = &self.weighed.paths
        cdef Py_ssize_t n_kept = keep_paths(trees, paths, leaves, label, work.kept, &margin)
        self.search(sum_shares(trees, paths, n_kept, label, work), label, work)
        counts = prune_rule(rows, splits, self.options.tolerance, label, work)
        if rows.outcomes != NULL:
            count_draft(rows, splits, label, work, &observed)
        out.margin, out.m, out.n, out.observed = margin, counts.m, counts.n, observed
        if self.holdout is not None:
            counts = count_draft(&self.holdout.rows, splits, label, work, &observed)
            out.holdout_m, out.holdout_n, out.holdout_observed = counts.m, counts.n, observed
        out.start = work.n_records
        write_rule(trees, splits, row, True, work)
        out.n_terms = work.n_records - out.start

    cdef void explain_block(
        self, const Matrix* X, Py_ssize_t start, Py_ssize_t n_rows, const int32_t* given,
        Work** works, int worker, RowRecord* out,
    ) noexcept nogil:
        cdef const Trees* trees = &self.forest.trees
        cdef Work* work = works[worker]
        cdef int32_t labels[BLOCK]
        cdef int32_t doubtful[BLOCK]
        cdef Py_ssize_t i
        label_block(trees, X, start, n_rows, work, work.leaves, labels, doubtful, work.scores)
        memset(out, 0, n_rows * sizeof(RowRecord))
        for i in range(n_rows):
            out[i].label = labels[i] if given == NULL else given[start + i]
            out[i].doubtful, out[i].worker = doubtful[i], worker
            self.explain_row(
                work.rows + i * trees.n_columns, work.leaves + i * trees.n_trees, work, out + i
            )

    def explain(self, X, const int32_t[::1] labels, int n_threads, int64_t call, name_set):
        """Row and term records for the rows of X, with the given labels or the trees' own.

        Pieces of one job share counts if they give the same `call`.
        """
        cdef Matrix matrix = as_matrix(X, self.forest.trees.n_columns)
        cdef Py_ssize_t start, n = matrix.n_rows, size = block_size(n, n_threads)
        cdef const int32_t* given = NULL
        if labels is not None and n:
            check_range(labels, self.forest.trees.n_classes, "labels")
            check_range([n], labels.shape[0] + 1, "rows")
            given = &labels[0]
        rows = np.empty(n, DTYPES["ROW_RECORD"])
        cdef RowRecord* out = <RowRecord*>address(rows)
        cdef Team team = self.team_with_memo(n_threads, call)
        for start in prange(0, n, size, nogil=True, schedule="dynamic", num_threads=n_threads):
            self.explain_block(
                &matrix, start, min(size, n - start), given, team.works, threadid(), out + start
            )
        terms = gather(out, n, team, name_set)
        team.release()
        return rows, terms

    def extract_paths(self, const int32_t[::1] leaves, int32_t label):
        """The leaves that vote for the label, and the margin."""
        cdef int32_t[::1] kept = np.empty(leaves.shape[0] + 1, np.int32)
        cdef double margin
        self.check(leaves, label)
        check_range([self.forest.trees.n_trees], leaves.shape[0] + 1, "trees")
        n = keep_paths(
            &self.forest.trees, &self.weighed.paths, &leaves[0], label, &kept[0], &margin
        )
        return np.asarray(kept)[:n], margin

    def redistribute_weights(self, const int32_t[::1] kept, int32_t label):
        """The top terms of the paths to these leaves, as (term, weight)."""
        self.check(kept, label)
        cdef Team team = self.team(1)
        cdef Work* work = team.works[0]
        cdef Py_ssize_t i, n = kept.shape[0]
        for i in range(n):
            work.kept[i] = kept[i]
        n = sum_shares(&self.forest.trees, &self.weighed.paths, n, label, work)
        n = rank_terms(n, self.options.top_fraction, 1, work)
        ranked = [(work.ranked[i].term, work.ranked[i].weight) for i in range(n)]
        team.release()
        return ranked

    def merge_rule(
        self, const double[::1] row, const int32_t[::1] terms, int32_t label, bint merge, name_set
    ):
        """Records of the merged rule; without `merge`, of each term on its own."""
        cdef const Trees* trees = &self.forest.trees
        self.check([], label)
        check_range(terms, 2 * self.splits.n_splits, "terms")
        check_range([trees.n_columns], row.shape[0] + 1, "columns")
        check_range([terms.shape[0]], self.forest.total_depth + 1, "a number of terms")
        cdef Team team = self.team(1)
        cdef Work* work = team.works[0]
        cdef Py_ssize_t i
        cdef RowRecord record
        for i in range(1 if merge else terms.shape[0]):
            if merge:
                for i in range(terms.shape[0]):
                    work.ranked[i].term = terms[i]
                merge_rule(
                    &self.reference.rows, &self.splits, &self.options, label, terms.shape[0], work
                )
            else:
                work.draft.n_members = work.draft.n_conditions = 0
                add_term(&self.splits, &work.draft, terms[i])
            settle_flags(&self.splits, work)
            write_rule(trees, &self.splits, &row[0], False, work)
        record.start, record.worker, record.n_terms = 0, 0, work.n_records
        records = gather(&record, 1, team, name_set)
        team.release()
        return records

    cdef void check(self, leaves, int32_t label) except *:
        cdef const Trees* trees = &self.forest.trees
        check_range([label], trees.n_classes, "a label")
        check_range(leaves, trees.n_leaves, "leaves")
        starts = np.asarray(<int32_t[:trees.n_trees]><int32_t*>trees.first_leaf)
        if len(set(np.searchsorted(starts, leaves, "right"))) < len(leaves):
            raise ValueError("The core got two paths through one tree; expected one at most.")


cdef void* address(array) except? NULL:
    cdef uint8_t[::1] view = array.view(np.uint8)
    return &view[0] if view.shape[0] else NULL


cdef gather(RowRecord* rows, Py_ssize_t n_rows, Team team, name_set):
    """The threads' term records in row order, each category set folded into one record.

    `name_set(members, row_value)` gives the index of the set's ready-made Term.
    """
    cdef Py_ssize_t i, j, total = 0
    cdef const TermRecord* found
    cdef RowRecord* row
    for i in range(len(team.members)):
        total += team.works[i].n_records
    terms = np.empty(total, DTYPES["TERM_RECORD"])
    cdef TermRecord* out = <TermRecord*>address(terms)
    total = 0
    for i in range(n_rows):
        row = rows + i
        found = team.works[row.worker].records + row.start
        row.start, row.worker, j = total, 0, 0
        while j < row.n_terms:
            out[total] = found[j]
            out[total].term = -1
            j += 1
            if out[total].flags & CATEGORICAL:
                members = (found[j - 1].term,)
                while j < row.n_terms and found[j].flags & CONTINUES:
                    members += (found[j].term,)
                    j += 1
                out[total].term = name_set(members, out[total].row_value)
            total += 1
        row.n_terms = total - row.start
    return terms[:total]


def prune_masks(RowMasks masks not None, Py_ssize_t n_terms, int32_t label, double tolerance):
    """Prune a rule whose term i is mask i. A tolerance of -inf keeps every term.

    Returns the terms kept, their spaces as (m, n, usual class), and the rule's (m, n, observed).
    """
    cdef Holder holder = Holder()
    cdef Splits splits
    cdef Team team = Team([], lambda: Workspace(None, n_terms), 1)
    cdef Work* work = team.works[0]
    cdef int32_t i, observed = 0
    check_range([label], masks.rows.n_classes, "a label")
    splits.column = hold_ints(holder, np.arange(n_terms), -1)
    splits.flags = <uint8_t*>holder.allocate(2 * n_terms, sizeof(uint8_t))
    for i in range(n_terms):
        add_term(&splits, &work.draft, 2 * i)
    prune_rule(&masks.rows, &splits, tolerance, label, work)
    cdef Counts counts = count_draft(&masks.rows, &splits, label, work, &observed)
    team.release()
    kept = [work.draft.term[i] // 2 for i in range(work.draft.n_members)]
    spaces = [(work.spaces[i].m, work.spaces[i].n, work.spaces[i].label) for i in range(len(kept))]
    return kept, spaces, (counts.m, counts.n, observed)
