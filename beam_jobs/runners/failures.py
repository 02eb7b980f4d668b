"""Turns the failure of a pipeline into one of our errors, on any runner."""

import contextlib
import logging
import re
import traceback
from collections.abc import Iterator

from transforms import errors
from transforms.errors import ShardwrightError

from . import memory

# A worker's exception reaches us as text, whatever the runner.
_OUR_ERROR = re.compile(r"transforms\.errors\.(\w+Error): ((?:(?!\nTraceback ).)*?) \[while running '", re.DOTALL)
_OS_ERROR = re.compile(r"\b\w+Error: \[Errno \d+\] (.*?) \[while running '")


@contextlib.contextmanager
def explained_failures() -> Iterator[None]:
    """Raises our own error for a failure that the user can fix. A bug keeps its traceback."""
    try:
        yield
    except Exception as error:
        text = "".join(traceback.format_exception(error))
        if ours := _OUR_ERROR.findall(text):
            kind, message = ours[-1]
            raise getattr(errors, kind)(message) from None
        if not isinstance(error, ShardwrightError) and memory.ran_out(text):
            raise memory.out_of_memory() from None
        if system := _OS_ERROR.findall(text):
            raise ShardwrightError(f"{system[-1]}. Nothing was lost; the same command will go on from here.") from None
        raise


@contextlib.contextmanager
def quiet_beam() -> Iterator[None]:
    """Beam logs a traceback for every error, which we raise anyway."""
    loggers = {logger: logger.level for logger in map(logging.getLogger, ("apache_beam", "grpc"))}
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in loggers.items():
            logger.setLevel(level)
