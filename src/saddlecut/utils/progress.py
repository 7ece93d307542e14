"""Progress reporting. The calls do nothing outside `show_progress`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[str | None, float], None] | None] = ContextVar("progress", default=None)


def start_stage(stage: str) -> None:
    """Report the start of the stage named `stage`."""
    if listener := _listener.get():
        listener(stage, 0.0)


def update_progress(fraction: float) -> None:
    """Report the completed `fraction` of the current loop."""
    if listener := _listener.get():
        listener(None, fraction)


@contextmanager
def show_progress(enabled: bool) -> Iterator[None]:
    """If `enabled`, draw a bar on standard error for each stage that starts inside the context."""
    if not enabled:
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    with Progress(
        TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn(), console=Console(stderr=True)
    ) as progress:

        def set_completed(fraction: float) -> None:
            for task in progress.task_ids[-1:]:
                progress.update(task, completed=fraction)

        def handle_event(stage: str | None, fraction: float) -> None:
            if stage:
                set_completed(1.0)
                progress.add_task(stage, total=1.0)
            else:
                set_completed(min(fraction, 0.99))  # a stage may run several loops, and a complete bar stops its timer

        token = _listener.set(handle_event)
        try:
            yield
            set_completed(1.0)
        finally:
            _listener.reset(token)
