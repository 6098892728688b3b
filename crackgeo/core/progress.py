"""Messages and progress bars, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

LOG_EVERY_S = 60
console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each of `total` steps.

    A terminal gets a bar, and a log gets a line now and then.
    """
    done, logged_at = 0, time.monotonic()

    def advance() -> None:
        nonlocal done, logged_at
        done += 1
        progress.update(bar, completed=done)
        if progress.disable and time.monotonic() > logged_at + LOG_EVERY_S:
            console.print(f"{label}, {done} of {total}")
            logged_at = time.monotonic()

    with Progress(console=console, disable=not console.is_terminal) as progress:
        bar = progress.add_task(escape(label), total=total)
        if progress.disable:
            console.print(label)
        yield advance
