"""Switches off Beam's profiler of time spent in each step, which nothing reads in a local run.

Its thread sleeps for up to 0.2 s between samples, and every stage waits for it to wake before it ends.
"""

import contextlib
import threading
from collections.abc import Iterator

from apache_beam.runners.worker import statesampler

_BEAMS_SAMPLER = statesampler.StateSampler


class _Tracker(statesampler.StateSampler):
    """Still knows the current step, which metrics need."""

    def start(self) -> None:
        self.tracked_thread, self.started = threading.current_thread(), True
        statesampler.set_current_tracker(self)

    def stop(self) -> None:
        statesampler.set_current_tracker(None)
        self.finished = True


@contextlib.contextmanager
def without_sampling() -> Iterator[None]:
    statesampler.StateSampler = _Tracker
    try:
        yield
    finally:
        statesampler.StateSampler = _BEAMS_SAMPLER
