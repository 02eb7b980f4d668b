"""How far each phase has come: as Beam metrics on any runner, and live to a listener on this machine."""

import functools
from collections.abc import Callable

from apache_beam.metrics import Metrics

NAMESPACE = "shardwright"
SCAN, WRITE = "scanned_bytes", "written_examples"

Listener = Callable[[str, int, int], object]  # takes a phase, more work to do in it, and more work done
listener: Listener | None = None
_counter = functools.cache(Metrics.counter)


def expect(phase: str, amount: int) -> None:
    count(f"{phase}_expected", amount)
    if listener:
        listener(phase, amount, 0)


def advance(phase: str, amount: int) -> None:
    count(phase, amount)
    if listener:
        listener(phase, 0, amount)


def count(name: str, amount: int) -> None:
    _counter(NAMESPACE, name).inc(amount)
