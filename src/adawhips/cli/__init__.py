"""The `adawhips` command."""

from __future__ import annotations

import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from .._runtime.extras import require
from ._arguments import parser

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    options = parser().parse_args(argv)
    # A plain kill unwinds as Ctrl-C does, so that it too leaves no partial file.
    on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings(record=True) as caught:
            _run(options)
    except KeyboardInterrupt:
        _say("interrupted; nothing was written")
        return 130
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        if options.traceback:
            raise
        if isinstance(error, OSError) and error.filename and error.strerror:
            _say(f"error: {error.filename}: {error.strerror}")
        else:
            _say(f"error: {str(error) or type(error).__name__}")
        return 1
    finally:
        signal.signal(signal.SIGTERM, on_terminate)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        _say(f"warning: {message}")
    return 0


def _run(options: Any) -> None:
    if options.command == "demo":
        from ._demo import demo

        demo()
    else:
        require("pandas", "cli")
        require("pyarrow", "cli")
        from ._explain import explain

        explain(options)


def _say(message: str) -> None:
    """One line, in which text from a file cannot drive the terminal."""
    line = " ".join(part.strip() for part in message.splitlines() if part.strip())
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)
    print(f"adawhips: {shown}", file=sys.stderr)
