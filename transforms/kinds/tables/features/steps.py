"""Checks a number field's `transform`."""

import math
from typing import Any

from ....core import limits
from ..config_node import REQUIRED, Node
from .spec import FITTED_STEPS, Step

_NAMES = ("log1p", "clip", *FITTED_STEPS)
_BUCKETS = 10


def parse_steps(field: Node) -> tuple[Step, ...]:
    given = field.get("transform", (str, dict, list), [])
    steps = [_step(field, item) for item in (given if isinstance(given, list) else [given])]
    for place, step in enumerate(steps):
        later = [other.name for other in steps[place + 1 :]]
        if step.name in FITTED_STEPS and (wrong := [name for name in later if name != "clip" or step.buckets]):
            field.fail("transform", f"cannot have {wrong[0]} after {step.name}")
    return tuple(steps)


def _step(field: Node, item: Any) -> Step:
    if not isinstance(item, dict):
        name = Node({"transform": item or ""}, field.origin, field.path).choice("transform", _NAMES)
        if name == "clip":
            field.fail("transform", "needs the ends to clip at, as in {clip: [0, 100]} or {clip: {min: 0}}")
        return Step(name, buckets=_BUCKETS if name == "quantiles" else None)
    node = Node(item, field.origin, f"{field.path}.transform", ("clip", "quantiles"))
    if len(node.values) != 1:
        node.fail(None, "must list its steps one by one, as in [{clip: [0, 100]}, log1p]")
    if "quantiles" in node:
        if not 2 <= (buckets := node.count("quantiles")) <= limits.QUANTILES:
            node.fail("quantiles", f"must be from 2 to {limits.QUANTILES:,}")
        return Step("quantiles", buckets=buckets)
    ends = node.get("clip", (list, dict), REQUIRED)
    if isinstance(ends, list):
        ends = dict(zip(("min", "max"), ends, strict=True)) if len(ends) == 2 else {}
    clip = Node(ends, node.origin, f"{node.path}.clip", ("min", "max"))
    least, most = _end(clip, "min"), _end(clip, "max")
    if not clip.values or (least is not None and most is not None and least > most):
        clip.fail(None, "must be [MIN, MAX], with the smaller first and null for no bound")
    return Step("clip", least, most)


def _end(clip: Node, key: str) -> float | None:
    if (end := clip.number(key)) is not None and not (abs(end) < 2**63 and math.isfinite(end)):
        clip.fail(key, "is too large; leave it out for no bound")
    return end
