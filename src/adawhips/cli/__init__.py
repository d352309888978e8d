"""The `adawhips` command."""

from __future__ import annotations

import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from .._runtime.extras import require
from ._arguments import parser

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    options = parser().parse_args(argv)
    try:
        with _unwinding_on_signals(), warnings.catch_warnings(record=True) as caught:
            status = _run(options)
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
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        _say(f"warning: {message}")
    return status


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """A plain kill and a closed terminal act as Ctrl-C does, so they too leave no partial file."""
    with ExitStack() as restore:
        for name in ("SIGTERM", "SIGHUP"):
            stop = getattr(signal, name, None)  # Windows has no SIGHUP
            if stop and (before := signal.getsignal(stop)) != signal.SIG_IGN:  # as under nohup
                signal.signal(stop, signal.default_int_handler)
                restore.callback(signal.signal, stop, before)
        yield


def _run(options: Namespace) -> int:
    if options.command == "demo":
        from ._demo import demo

        return demo()
    require("pandas", "cli")
    require("pyarrow", "cli")
    from ._audit import audit
    from ._explain import explain

    return audit(options) if options.command == "audit" else explain(options)


def _say(message: str) -> None:
    """One line, in which text from a file cannot drive the terminal."""
    line = " ".join(part.strip() for part in message.splitlines() if part.strip())
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)
    with suppress(OSError):  # the terminal may be gone
        print(f"adawhips: {shown}", file=sys.stderr)
