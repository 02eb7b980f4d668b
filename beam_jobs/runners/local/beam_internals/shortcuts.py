"""Spares a local run the parts of Beam's bookkeeping that take longer than a small job's work."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from apache_beam.runners.worker import statesampler
from apache_beam.transforms import core


class _Tracker(statesampler.StateSampler):
    """Knows the current step, which metrics need, but does not profile it.

    Beam's sampling thread sleeps for up to 0.2 s at a time, and every stage would wait for it to wake.
    """

    def start(self) -> None:
        self.tracked_thread, self.started = threading.current_thread(), True
        statesampler.set_current_tracker(self)

    def stop(self) -> None:
        statesampler.set_current_tracker(None)
        self.finished = True


def _once_for_each_method(inspect: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Beam reads the signature or the source of the same few DoFn methods some thousands of times."""
    known: dict[Any, Any] = {}

    @functools.wraps(inspect)
    def cached(function: Any) -> Any:
        shared = getattr(function, "__func__", None)
        if shared is None:
            return inspect(function)
        if shared not in known:
            known[shared] = inspect(function)
        return known[shared]

    return cached


_REPLACEMENTS: dict[tuple[Any, str], Any] = {
    (statesampler, "StateSampler"): _Tracker,
    (core, "get_function_args_defaults"): _once_for_each_method(core.get_function_args_defaults),
    (core, "_check_fn_use_yield_and_return"): _once_for_each_method(core._check_fn_use_yield_and_return),
}
_ORIGINALS = {place: getattr(*place) for place in _REPLACEMENTS}


@contextlib.contextmanager
def shortcuts() -> Iterator[None]:
    for place, ours in _REPLACEMENTS.items():
        setattr(*place, ours)
    try:
        yield
    finally:
        for place, original in _ORIGINALS.items():
            setattr(*place, original)
