"""What the command line reports in one message, without a traceback."""


class UsageError(ValueError):
    """The message says what is wrong, and what to do about it."""
