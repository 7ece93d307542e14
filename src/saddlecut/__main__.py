"""The entry point of `saddlecut` and `python -m saddlecut`. User errors and signals end it without a traceback."""

import _thread
import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from saddlecut.utils.signals import handle_termination_signals


def run_process() -> None:
    """Run `main` as the whole process. After a success, skip the teardown of the imported modules."""
    has_succeeded = False

    def exit_early() -> None:
        if has_succeeded:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)
        gc.freeze()  # skips the final collection

    atexit.register(exit_early)  # runs after the handlers that libraries register later
    try:
        main()
    except SystemExit as exit_request:
        has_succeeded = not exit_request.code
        raise


def main() -> None:
    """Run the command. An error that the user can correct becomes one line on standard error and exit status 1."""
    # Garbage collection over the imported libraries takes longer than a small fit.
    gc.set_threshold(1_000_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding, such as cp1252, may lack a column name's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    with _exit_cleanly_on_signal():
        try:
            from saddlecut.cli.app import app

            try:
                app()
            finally:
                sys.stdout.flush()
        except OSError as error:
            _discard_unwritable_output()
            if error.filename is None:
                sys.exit(f"Error: {error.strerror or error}")
            sys.exit(f"Error: {error.strerror}: {error.filename}")
        except MemoryError:
            sys.exit("Error: Out of memory. Cluster a sample of the rows, or use a larger machine.")
        except (ValueError, ImportError) as error:
            sys.exit(f"Error: {error}")


@contextmanager
def _exit_cleanly_on_signal() -> Iterator[None]:
    """Convert a signal to KeyboardInterrupt, so that temporary files are removed, and exit with 128 + its number."""
    received_signals: list[int] = []

    def raise_interrupt(signal_number: int, frame: Any) -> None:
        received_signals.append(signal_number)
        if not isinstance(sys.exception(), KeyboardInterrupt):  # a second one would abort the cleanup
            raise KeyboardInterrupt

    def handle_unraisable(unraisable: Any) -> None:
        # Python discards an exception that is raised in a destructor or in a callback from the compiler.
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            threading.Timer(0.01, _thread.interrupt_main, received_signals[:1]).start()
        elif not received_signals:
            previous_hook(unraisable)

    previous_hook = sys.unraisablehook
    sys.unraisablehook = handle_unraisable
    try:
        with handle_termination_signals(raise_interrupt):
            yield
    except BaseException as error:
        # Imports and compiled code convert a KeyboardInterrupt to other exception types.
        if received_signals:
            os._exit(128 + received_signals[0])
        if isinstance(error, KeyboardInterrupt):
            os._exit(128 + signal.SIGINT)
        raise
    finally:
        sys.unraisablehook = previous_hook


def _discard_unwritable_output() -> None:
    """Redirect a failing standard output to the null device; Python's flush at exit would repeat the error."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


if __name__ == "__main__":
    run_process()
