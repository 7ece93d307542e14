"""The signals that terminate a process, and a way to postpone them."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

# SIGHUP exists only on Unix, and SIGBREAK only on Windows.
_TERMINATION_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
]


@contextmanager
def handle_termination_signals(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Install `handler` inside the block, except for a signal that is ignored, as SIGHUP is under `nohup`."""
    previous_handlers = {}
    try:
        if threading.current_thread() is threading.main_thread():  # no other thread can set or run a handler
            for signal_number in _TERMINATION_SIGNALS:
                if signal.getsignal(signal_number) not in (signal.SIG_IGN, None):  # None: set outside Python
                    previous_handlers[signal_number] = signal.signal(signal_number, handler)
        yield
    finally:
        for signal_number, previous_handler in previous_handlers.items():
            signal.signal(signal_number, previous_handler)


@contextmanager
def defer_termination_signals() -> Iterator[None]:
    """Deliver a termination signal that arrives inside the block only after it."""
    received_signals: list[int] = []
    try:
        with handle_termination_signals(lambda signal_number, _: received_signals.append(signal_number)):
            yield
    finally:
        if received_signals:
            signal.raise_signal(received_signals[0])
