# The whole method over many rows.


cdef enum:
    MOST_SEARCHES = 4  # for one row, each without a term that did not push toward the label


cdef class Engine(Holder):
    """A forest, its weighed paths and the bitsets of the rows that rules are counted on."""

    cdef Forest forest
    cdef WeighedPaths weighed
    cdef RowBits reference, holdout, simulated, guide, ranking
    cdef Splits splits
    cdef Options options
    cdef const int32_t* n_levels  # per column
    cdef const Familiar* familiar
    cdef const uint8_t* seen
    cdef Py_ssize_t n_familiar
    cdef list pool
    cdef object flags

    def __init__(
        self, Forest forest not None, WeighedPaths weighed not None, splits, bounds, familiar,
        options, *, RowBits reference not None, RowBits holdout, RowBits simulated not None,
        RowBits guide not None, RowBits ranking not None,
    ):
        cdef Py_ssize_t n = len(splits.cut)
        self.forest, self.weighed, self.pool = forest, weighed, []
        self.reference, self.holdout, self.simulated = reference, holdout, simulated
        self.guide, self.ranking = guide, ranking
        self.flags = splits.flags.ravel()
        self.splits = Splits(
            n,
            hold_ints(self, splits.column, n),
            hold_bytes(self, self.flags, 2 * n),
            hold_doubles(self, splits.cut, n),
            hold_doubles(self, bounds.below, n),
            hold_doubles(self, bounds.above, n),
            hold_doubles(self, bounds.threshold, n),
            hold_doubles(self, bounds.resolution, n),
            hold_doubles(self, splits.extra_length, n),
        )
        self.n_levels = hold_ints(self, splits.n_levels, forest.trees.n_columns)
        self.familiar = hold[Familiar](self, familiar.columns, -1)
        self.seen, self.n_familiar = hold_bytes(self, familiar.seen, -1), len(familiar.columns)
        self.options.target_stability = options.target_stability
        self.options.top_fraction, self.options.tolerance = options.top_fraction, options.tolerance
        self.options.coverage_weight = options.coverage_weight
        self.options.max_terms = min(options.max_terms or 2**30, 2**30)
        self.options.beam = options.search == "beam"

    cdef Team team(self, int n_threads):
        longest = self.forest.total_depth + LONGEST
        return Team(
            self.pool, lambda: Workspace(self.forest, longest, self.flags & BANNED), n_threads
        )

    cdef Team team_for(self, const Job* job, int n_threads, int64_t call):
        cdef Team team = self.team(n_threads)
        cdef Workspace member
        for member in team.members:
            if job.book != NULL:
                member.make_room_for(job.book)
            if self.reference.rows.words >= MEMO_FROM_WORDS:
                if member.work.memo == NULL:
                    member.work.memo = <Memo*>member.allocate(MEMO_SIZE, sizeof(Memo))
                member.work.memo_rows, member.work.call = &self.reference.rows, call
        return team

    cdef inline Py_ssize_t rank(self, Py_ssize_t n_terms, Work* work) noexcept nogil:
        """Put the terms that the search may use in work.ranked, and say how many they are."""
        cdef Py_ssize_t fewest = CANDIDATES if self.options.beam else 1
        return rank_terms(n_terms, self.options.top_fraction, fewest, work)

    cdef inline Counts prune(self, int32_t label, Work* work) noexcept nogil:
        return prune_draft(&self.reference.rows, &self.splits, self.options.tolerance, label, work)

    cdef inline void draft_by_beam(self, Py_ssize_t n, int32_t label, Work* work) noexcept nogil:
        cdef const Bitsets* rows = &self.reference.rows
        cdef Options options = self.options
        cdef Py_ssize_t i
        if rows.class_size[label] == 0:  # nothing to search on, so the heaviest term must do
            merge_rule(rows, &self.splits, &options, label, work.ranked, min(n, 1), work)
            return
        search_beam(&self.guide.rows, rows.n_rows, &self.splits, &options, label, n, work)
        if rows.n_resamples:
            # The merge puts the beam's terms, all of them, to the bootstrap test on real rows.
            n, options.target_stability = work.draft.n_members, 1.0
            for i in range(n):
                work.unsorted[i].term = work.draft.term[i]
            merge_rule(rows, &self.splits, &options, label, work.unsorted, n, work)

    cdef inline Counts find_by_beam(
        self, const Walked* row, Py_ssize_t n, int32_t label, Work* work
    ) noexcept nogil:
        """A pruned draft in which every term is a reason, or else an empty one."""
        cdef const Splits* splits = &self.splits
        cdef Counts counts
        cdef Py_ssize_t idle, n_searches = 1
        cdef Pushing known
        known.n_terms = 0
        work.draft.n_members = work.draft.n_conditions = 0
        self.draft_by_beam(n, label, work)
        while True:
            counts = self.prune(label, work)
            idle = first_idle_member(&self.forest.trees, splits, row, label, &known, work)
            if idle < 0 or work.out_of_memory:
                break
            if n_searches < MOST_SEARCHES:
                # At first another bound on the same column may still do.
                n = drop_ranked(splits, work.draft.term[idle], n_searches > 1, n, work)
                n_searches += 1
                self.draft_by_beam(n, label, work)
            else:
                drop_condition(work, work.draft.condition[idle])
        if work.draft.n_conditions and not says_more(&self.reference.rows, counts, label, work):
            work.draft.n_members = work.draft.n_conditions = 0
            counts = self.prune(label, work)
        order_by_exceptions(work)
        return counts

    cdef inline void rank_draft(self, RuleRecord* out, Work* work) noexcept nogil:
        """Give a beam's rule its merit, on rows that did not choose it."""
        cdef const Bitsets* rows = &self.ranking.rows
        cdef const uint64_t* covered = draft_mask(rows, &self.splits, work)
        cdef Counts counts = count(rows, out.label, covered, covered, 0)
        cdef Objective objective = objective_of(
            rows, self.reference.rows.n_rows, &self.options, out.label
        )
        cdef double length = work.draft.n_conditions
        cdef Py_ssize_t i
        for i in range(work.draft.n_members):
            length += self.splits.extra_length[work.draft.term[i] >> 1]
        out.merit = merit_of(&objective, counts.n, counts.m, length) if length else -INFINITY
        out.is_good = length > 0 and is_good(&objective, counts)

    cdef inline void record_draft(self, Counts counts, RuleRecord* out, Work* work) noexcept nogil:
        """Write the draft's terms to work.records, and all its counts to `out`."""
        cdef const Bitsets* rows = &self.reference.rows
        cdef const Splits* splits = &self.splits
        cdef const uint64_t* covered
        cdef int32_t flags = 0
        cdef Py_ssize_t i
        out.m, out.n, out.start = counts.m, counts.n, work.n_records
        write_rule(splits, True, work)
        out.n_records = work.n_records - out.start
        for i in range(work.draft.n_conditions):
            flags |= work.condition_flags[i]
        if rows.outcomes != NULL or flags & MISSING:
            covered = draft_mask(rows, splits, work)
            out.observed = count_observed(rows, out.label, covered)
            for i in range(out.start, work.n_records):
                mark_few_gaps(rows, out.label, covered, work.records + i)
        if self.holdout is not None:
            rows = &self.holdout.rows
            covered = draft_mask(rows, splits, work)
            counts = count(rows, out.label, covered, covered, 0)
            out.holdout_m, out.holdout_n = counts.m, counts.n
            out.holdout_observed = count_observed(rows, out.label, covered)
        covered = draft_mask(&self.simulated.rows, splits, work)
        counts = count(&self.simulated.rows, out.label, covered, covered, 0)
        out.simulated_m, out.simulated_n = counts.m, counts.n

    cdef inline bint search(
        self, const Walked* row, int32_t label,
        const RuleRecord* rival, RuleRecord* out, Work* work,
    ) noexcept nogil:
        """Steps 2 to 4 for one row. Returns False, and records nothing, if `rival` is as good."""
        cdef const Options* options = &self.options
        cdef Counts counts
        cdef const Trees* trees = &self.forest.trees
        cdef Py_ssize_t n = keep_paths(trees, &self.weighed.paths, row.leaves, label, work.kept)
        n = sum_shares(trees, &self.weighed.paths, n, label, work)
        n = self.rank(n, work)
        memset(out, 0, sizeof(RuleRecord))
        out.label = label
        if options.beam:
            counts = self.find_by_beam(row, n, label, work)
            self.rank_draft(out, work)
            if rival != NULL and rival.merit >= out.merit:
                return False
        else:
            merge_rule(&self.reference.rows, &self.splits, options, label, work.ranked, n, work)
            counts = self.prune(label, work)
        self.record_draft(counts, out, work)
        return True

    cdef inline bint suit_rule(
        self, const double* row, const RuleRecord* rule, Work* work
    ) noexcept nogil:
        cdef bint changed = False
        cdef Py_ssize_t i
        for i in range(rule.start, rule.start + rule.n_records):
            changed |= suit_record(
                &self.forest.trees, &self.splits, self.n_levels, row, work.records + i
            )
        return changed

    cdef inline void copy_rule(
        self, const Book* book, const RuleRecord* rule, RuleRecord* out, Work* work
    ) noexcept nogil:
        out[0] = rule[0]
        out.start = work.n_records
        if not reserve_records(work, rule.n_records):
            out.n_records = 0
            return
        memcpy(
            work.records + out.start, book.records + rule.start, out.n_records * sizeof(TermRecord)
        )
        work.n_records += out.n_records

    cdef inline void explain_row(
        self, const Job* job, Py_ssize_t at, Py_ssize_t i, int32_t listed, Work* work
    ) noexcept nogil:
        """Row `at` of the job, which is row i of its block. `listed` is its rule in the book."""
        cdef const Trees* trees = &self.forest.trees
        cdef const double* row = work.rows + i * trees.n_columns
        cdef Walked walked = Walked(
            row, work.leaves + i * trees.n_trees, job.scores + at * trees.n_classes
        )
        cdef const RuleRecord* rival = job.book.rules + listed if listed >= 0 else <RuleRecord*>NULL
        cdef RowRecord* out = job.rows + at
        cdef RuleRecord* rule = job.rules + at
        cdef bint is_served = rival != NULL and rival.is_good
        if not job.searches:
            out.rule = listed
            return
        out.margin = margin_of(trees, &self.weighed.paths, walked.leaves, out.label)
        if is_served or not self.search(&walked, out.label, rival, rule, work):
            self.copy_rule(job.book, rival, rule, work)
        else:
            listed = -1
        out.unfamiliar = unfamiliar_column(self.familiar, self.n_familiar, self.seen, row)
        if out.unfamiliar < 0:
            out.unfamiliar = unfamiliar_gap(work.records + rule.start, rule.n_records, row)
        out.rule = OWN_RULE
        if not self.suit_rule(row, rule, work) and listed >= 0:  # the book's record will do
            out.rule, work.n_records = listed, rule.start

    cdef void explain_block(
        self, const Job* job, Py_ssize_t start, Py_ssize_t n_rows, Work** works, int worker
    ) noexcept nogil:
        cdef const Trees* trees = &self.forest.trees
        cdef Work* work = works[worker]
        cdef int32_t labels[BLOCK]
        cdef int32_t doubtful[BLOCK]
        cdef int32_t listed[BLOCK]
        cdef Py_ssize_t i
        cdef double* scores = job.scores + start * trees.n_classes
        label_block(trees, &job.X, start, n_rows, work, work.leaves, labels, doubtful, scores)
        if job.labels != NULL:
            memcpy(labels, job.labels + start, n_rows * sizeof(int32_t))
        memset(listed, -1, sizeof(listed))
        if job.book != NULL:
            look_up_block(
                trees, &self.splits, &self.weighed.paths, job.book, labels, n_rows, listed, work
            )
        for i in range(n_rows):
            job.rows[start + i].label, job.rows[start + i].doubtful = labels[i], doubtful[i]
            self.explain_row(job, start + i, i, listed[i], work)
            job.rules[start + i].worker = worker

    def explain(
        self, X, const int32_t[::1] labels, RuleBook book, int n_threads, int64_t call,
        bint searches=True,
    ):
        """For the rows of X: their records and scores, and the rules and terms not in the book.

        `labels` replace the trees' own. Pieces of one job share counts if they give one `call`.
        Without `searches`, only each row's label and its rule in the book, or -1, are filled in.
        """
        cdef Job job
        job.X, job.searches = as_matrix(X, self.forest.trees.n_columns), searches
        cdef Py_ssize_t start, n = job.X.n_rows, size = block_size(n, n_threads)
        job.labels, job.book = NULL, NULL
        if book is not None and book.book.n_rules:
            job.book = &book.book
        if labels is not None and n:
            check_range(labels, self.forest.trees.n_classes, "labels")
            check_range([n], labels.shape[0] + 1, "rows")
            job.labels = &labels[0]
        # One item more, so that no array is empty.
        rows, rules = np.empty(n + 1, DTYPES["ROW_RECORD"]), np.empty(n + 1, DTYPES["RULE_RECORD"])
        scores = np.empty((n + 1, self.forest.trees.n_classes))
        cdef RowRecord[::1] row_view = rows
        cdef RuleRecord[::1] rule_view = rules
        cdef double[:, ::1] score_view = scores
        job.rows, job.rules, job.scores = &row_view[0], &rule_view[0], &score_view[0, 0]
        cdef Team team = self.team_for(&job, n_threads, call)
        for start in prange(0, n, size, nogil=True, schedule="dynamic", num_threads=n_threads):
            self.explain_block(&job, start, min(size, n - start), team.works, threadid())
        n_rules, terms = gather(&job, team)
        team.release()
        return rows[:n], scores[:n], rules[:n_rules].copy(), terms
