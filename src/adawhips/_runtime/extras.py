"""Optional packages, loaded on use."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which the '{extra}' extra of adawhips "
            f'brings. In the adawhips source folder, run: pip install ".[{extra}]"'
        ) from error
