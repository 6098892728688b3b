"""Faults in the user's input. Any other exception is a bug and keeps its traceback."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """The message names the file, the fault and the fix."""


class PlacementError(InputError):
    """A survey cannot be solved or aligned. Finding that out is slow, so it is remembered."""


class ClusterError(InputError):
    """The fault is in where the work should run, and in no survey."""


@contextmanager
def explain_disk_errors() -> Iterator[None]:
    """Faults of the disk that trying again will not cure."""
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
