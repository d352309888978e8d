# The rule book, as the kernels read it.


cdef class RuleBook(Holder):
    """The kernels' view of a `MinedRules`."""

    cdef Book book

    def __init__(self, mined):
        cdef Book* book = &self.book
        book.n_rules, book.n_entries = len(mined.rules), len(mined.node)
        book.first_rule = hold_ints(self, mined.first_rule, -1)
        book.rules = hold[RuleRecord](self, mined.rules, book.n_rules)
        book.records = hold[TermRecord](self, mined.records, -1)
        book.entry = hold_ints(self, mined.entry, len(mined.records))
        book.node = hold_ints(self, mined.node, book.n_entries)
        book.first_branch = hold_longs(self, mined.first_branch, book.n_entries + 1)
        book.branches = hold[Branch](self, mined.branches, mined.first_branch.max())
