"""Short IF-THEN rules that explain single predictions of tree ensembles."""

from ._results.status import Status
from ._storage import pickles as _pickles  # noqa: F401 (it tells pickle how to save our objects)
from ._version import __version__
from .auditing import audit
from .explainer import AdaWHIPS
from .explanation import Explanation
from .explanations import Explanations
from .rule import Rule
from .samme_r import SAMMERClassifier
from .term import Term
from .whatif import Answer, Answers

__all__ = [
    "AdaWHIPS",
    "Answer",
    "Answers",
    "Explanation",
    "Explanations",
    "Rule",
    "SAMMERClassifier",
    "Status",
    "Term",
    "__version__",
    "audit",
]
