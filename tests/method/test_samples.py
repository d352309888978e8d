"""`fit` warns of rows that would make the figures mislead, and of no others."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from adawhips import AdaWHIPS

X, OTHERS = np.random.default_rng(0).random((2, 200, 2))
MODEL = DecisionTreeClassifier(random_state=0).fit(X, X[:, 0] > 0.9)
FLAGGED = OTHERS + np.array([1, 0])


@pytest.mark.parametrize(
    ("reference", "holdout", "text"),
    [
        (FLAGGED, None, "every row of X the same"),
        (X, FLAGGED, "every row of X_holdout the same"),
        (X, X.copy(), "the same rows as X"),
    ],
)
def test_misleading_rows_get_a_warning(reference, holdout, text):
    with pytest.warns(UserWarning, match=text) as warned:
        AdaWHIPS(MODEL).fit(reference, X_holdout=holdout)
    assert [one.filename for one in warned] == [__file__]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "holdout",
    [OTHERS, OTHERS[OTHERS[:, 0] < 0.8][:30], X * [1, 0.5]],
    ids=["ordinary", "none flagged by chance", "the same decisions"],
)
def test_other_rows_get_none(holdout):
    AdaWHIPS(MODEL).fit(X, X_holdout=holdout)
