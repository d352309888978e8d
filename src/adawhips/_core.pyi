# The compiled core is typed by Cython; its callers see plain arrays.
from typing import Any

def __getattr__(name: str) -> Any: ...
