"""Failures that are the user's to fix, and so are shown as a message instead of a traceback."""

from .core.escaping import printable


class ShardwrightError(Exception):
    """A failed run."""

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__("\n".join(map(printable, message.split("\n"))))


class DataError(ShardwrightError):
    """The input, or a data set being read, cannot be used as it is."""


class UsageError(ShardwrightError):
    """An option or a config is wrong."""

    exit_status = 2


class StoreError(ShardwrightError):
    """An object store failed even after retries. It is no OSError, so that no input is rejected for it."""


class Unusable(Exception):
    """One input cannot become an example. Scan turns this into a reject.

    `reason` is a short code to count by, such as "truncated"; `detail` is a sentence for people.
    """

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


def stop(cause: str, choices: dict[str, str]) -> DataError:
    """An error that offers options to paste, each with the case in which it is right."""
    width = min(max(map(len, choices)), 60)
    lines = [f"  {flags:{width}}  # {meaning}" for flags, meaning in choices.items()]
    return DataError("\n".join([f"{cause} Run the same command with one of:", *lines]))
