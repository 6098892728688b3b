"""A step is the unit of work that a run plans, that may fail alone, and that a flow shows."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol, TypeVar

from crackgeo.core.errors import InputError, printable
from crackgeo.core.progress import console

Result = TypeVar("Result")


@dataclass(frozen=True)
class Step:
    """One piece of work on a survey or, for `publish`, on the site.

    `process` solves and aligns a survey and then detects its cracks, `detect` finds them again in
    its stored imagery, and `compare` sets them against the surveys before it.
    """

    kind: Literal["process", "detect", "compare", "publish"]
    subject: str
    note: str = ""  # why it is needed, where that is not plain

    @property
    def title(self) -> str:
        return f"{self.kind} {self.subject}"

    def __str__(self) -> str:
        return f"{self.title} ({self.note})" if self.note else self.title


class StepRunner(Protocol):
    """Calls `work`, and returns or raises what it does. A flow wraps it in a task."""

    def __call__(self, step: Step, work: Callable[[], Result]) -> Result: ...


def run_directly(step: Step, work: Callable[[], Result]) -> Result:
    return work()


def explain(error: Exception) -> str:
    """Say why a step failed. What was not the input's fault also has its traceback printed."""
    if isinstance(error, InputError):
        return str(error)
    console.print(printable("".join(traceback.format_exception(error))))
    return printable(
        f"It stopped with {type(error).__name__}: {error}. The traceback is in the log; if the "
        "survey's files are sound, please report it."
    )
