"""Faults in the user's input. Any other exception is a bug and keeps its traceback."""


class InputError(Exception):
    """The message names the file, the fault and the fix."""
