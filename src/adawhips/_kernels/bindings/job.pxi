# One call of the engine: what its threads share, and how their results are collected.


# What the threads of one call read and write.
cdef struct Job:
    Matrix X
    const int32_t* labels  # NULL for the trees' own
    const Book* book  # NULL to search for every row
    bint searches  # False leaves a row's `rule` at -1 where the book has none that is good
    RowRecord* rows
    RuleRecord* rules  # per row; written where its `rule` is OWN_RULE
    double* scores

cdef enum:
    OWN_RULE = -2  # a row's `rule` until `gather` numbers it


cdef tuple gather(const Job* job, Team team):
    """Move the rows' own rules to the front, and collect their terms from the threads in order."""
    cdef Py_ssize_t i, n_rules = 0, n_records = 0
    cdef Py_ssize_t n_listed = 0 if job.book == NULL else job.book.n_rules
    cdef RuleRecord rule
    for i in range(len(team.members)):
        n_records += team.works[i].n_records
    terms = np.empty(n_records + 1, DTYPES["TERM_RECORD"])
    cdef TermRecord[::1] out = terms
    n_records = 0
    for i in range(job.X.n_rows):
        if job.rows[i].rule != OWN_RULE:
            continue
        rule = job.rules[i]
        if rule.n_records:
            memcpy(
                &out[n_records], team.works[rule.worker].records + rule.start,
                rule.n_records * sizeof(TermRecord),
            )
        rule.start, rule.worker = n_records, 0
        job.rules[n_rules], job.rows[i].rule = rule, <int32_t>(n_listed + n_rules)
        n_rules, n_records = n_rules + 1, n_records + rule.n_records
    return n_rules, terms[:n_records]
