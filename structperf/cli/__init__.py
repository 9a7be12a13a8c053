"""The ``structperf`` command. A command's module is imported only when it runs."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module

from structperf.cli.commands import build_parser
from structperf.cli.files import check_outputs
from structperf.cli.output import note, one_line_warnings

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Any error is one line on stderr."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        words = sys.argv[1:] if argv is None else argv
        args = build_parser(*words[:1]).parse_args(words)
    except SystemExit as stop:
        return int(stop.code or 0)
    signals: list[int] = []
    try:
        with _signals_as_ctrl_c(signals):
            check_outputs(args)
            with _without_collection() if argv is None else nullcontext():
                command = import_module(f"structperf.cli.{args.command}")
            with one_line_warnings():
                status = command.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        with suppress(OSError):  # after SIGHUP there may be no terminal
            note(f"structperf: {'terminated' if signals else 'interrupted'}")
        return 128 + (signals[0] if signals else signal.SIGINT)
    except BrokenPipeError:
        _discard_output()
        return 141
    except Exception as error:
        if args.traceback:
            raise
        note(f"structperf: error: {_describe(error)}")
        if isinstance(error, OSError) and error.filename is None:  # such as a full disk
            _discard_output()
        return 1
    return status or 0


@contextmanager
def _without_collection() -> Iterator[None]:
    """Keep what is imported from the garbage collector, which would add a third to the start-up."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _signals_as_ctrl_c(received: list[int]) -> Iterator[None]:
    """Unwind on SIGTERM and SIGHUP, so that temporary files are removed."""

    def stop(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # a second signal must not cut the cleaning short
            raise KeyboardInterrupt

    # A signal that the caller ignores, as nohup does, stays ignored.
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    caught = [n for n in numbers if is_main and signal.getsignal(n) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, ValueError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    return f"{type(error).__name__}: {error} (--traceback shows where)"


def _discard_output() -> None:
    """Python flushes stdout once more as it exits, and would report that failure too."""
    if sys.__stdout__ is not None and sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
