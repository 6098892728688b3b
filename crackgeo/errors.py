"""Faults in the user's input. Any other exception is a bug and keeps its traceback."""


class InputError(Exception):
    """The message names the file, the fault and the fix."""


class PlacementError(InputError):
    """A survey cannot be solved or aligned. Finding that out is slow, so it is remembered."""


class ClusterError(InputError):
    """The fault is in where the work should run, and in no survey."""
