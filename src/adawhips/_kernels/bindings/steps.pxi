# The paper's steps one at a time, on the kernels that the engine runs.


cdef void check_paths(Engine engine, leaves, int32_t label) except *:
    cdef const Trees* trees = &engine.forest.trees
    check_range([label], trees.n_classes, "a label")
    check_range(leaves, trees.n_leaves, "leaves")
    starts = np.asarray(<int32_t[:trees.n_trees]><int32_t*>trees.first_leaf)
    if len(set(np.searchsorted(starts, leaves, "right"))) < len(leaves):
        raise ValueError("The core got two paths through one tree; expected one at most.")


def extract_paths(Engine engine not None, const int32_t[::1] leaves not None, int32_t label):
    """The leaves that vote for the label, and the margin."""
    cdef const Trees* trees = &engine.forest.trees
    cdef int32_t[::1] kept = np.empty(leaves.shape[0] + 1, np.int32)
    check_paths(engine, leaves, label)
    check_range([trees.n_trees], leaves.shape[0] + 1, "trees")
    n = keep_paths(trees, &engine.weighed.paths, &leaves[0], label, &kept[0])
    return np.asarray(kept)[:n], margin_of(trees, &engine.weighed.paths, &leaves[0], label)


def redistribute_weights(Engine engine not None, const int32_t[::1] kept not None, int32_t label):
    """The top terms of the paths to these leaves, as (term, weight)."""
    check_paths(engine, kept, label)
    cdef Team team = engine.team(1)
    cdef Work* work = team.works[0]
    cdef Py_ssize_t i, n = kept.shape[0]
    for i in range(n):
        work.kept[i] = kept[i]
    n = sum_shares(&engine.forest.trees, &engine.weighed.paths, n, label, work)
    n = engine.rank(n, work)
    ranked = [(work.ranked[i].term, work.ranked[i].weight) for i in range(n)]
    team.release()
    return ranked


def term_records(
    Engine engine not None, const double[::1] row not None, const int32_t[::1] terms not None,
    int32_t label, bint merge,
):
    """Records of the rule that the merge makes of these terms; without `merge`, of each alone."""
    cdef const Splits* splits = &engine.splits
    check_paths(engine, [], label)
    check_range(terms, 2 * splits.n_splits, "terms")
    check_range([engine.forest.trees.n_columns], row.shape[0] + 1, "columns")
    check_range([terms.shape[0]], engine.forest.total_depth + 1, "a number of terms")
    cdef Team team = engine.team(1)
    cdef Work* work = team.works[0]
    cdef Py_ssize_t i, n = terms.shape[0]
    cdef RuleRecord rule
    for i in range(n):
        work.ranked[i].term = terms[i]
    for i in range(1 if merge else n):
        if merge:
            merge_rule(&engine.reference.rows, splits, &engine.options, label, work.ranked, n, work)
        else:
            work.draft.n_members = work.draft.n_conditions = 0
            add_term(splits, &work.draft, terms[i])
        settle_flags(splits, work)
        write_rule(splits, False, work)
    rule.start, rule.n_records = 0, <int32_t>work.n_records
    engine.suit_rule(&row[0], &rule, work)
    records = np.empty(work.n_records, DTYPES["TERM_RECORD"])
    cdef TermRecord[::1] out = records
    for i in range(work.n_records):
        out[i] = work.records[i]
    team.release()
    return records
