"""Faults in the user's input. Any other exception is a bug and keeps its traceback."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager


def printable(text: str) -> str:
    """Replace the bytes of a file name that are not UTF-8, which cannot be printed or stored."""
    return re.sub("[\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", text)


class InputError(Exception):
    """A fault that the user can mend. The message names the file, the fault and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class PlacementError(InputError):
    """A survey cannot be solved or aligned. Finding that out is slow, so it is remembered."""


class ClusterError(InputError):
    """The fault is in where the work should run, and in no survey."""


@contextmanager
def explain_disk_errors() -> Iterator[None]:
    """Turn the faults of a disk that trying again will not cure into a `ClusterError`."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise ClusterError("The disk is full. Free some space, and run again.") from error
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EEXIST):
            raise ClusterError(
                f"{error.filename}: {error.strerror}. Check the path and its permissions."
            ) from error
        raise
