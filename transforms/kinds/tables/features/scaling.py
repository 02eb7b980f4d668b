"""A number field's `transform` and `missing: mean`: what is measured on train, and the Term that applies it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .... import storage
from ....columns import one_array
from ....dataset.manifest import SCALING
from ....errors import DataError, Unusable, UsageError
from ....stages.fit.numbers import Histogram, Moments
from ..config import Field, Table
from ..numbers import Faults
from ..rows import ParsedRows
from .expressions import value_of
from .spec import FITTED_STEPS, Step
from .terms import BOOL, FLOAT, FLOAT32, INT, Term, compute, constant

Fitted = dict[str, Any]  # a field's entry in scaling.json
_NEEDS = {"z_score": ("mean", "std"), "min_max": ("min", "max"), "quantiles": ("boundaries",)}


class Measures(NamedTuple):
    """Of one field in some rows."""

    missing: int
    raw: Moments  # for `missing: mean`
    before_step: Any  # the Moments or Histogram of what the fitted step gets, without the missing cells

    @staticmethod
    def of(field: Field, values: pa.Array) -> "Measures":
        raw = values.to_numpy().astype(np.float64)
        raw_moments = Moments.of(raw[np.isfinite(raw)]) if field.fills_mean else Moments()
        return Measures(int(np.isnan(raw).sum()), raw_moments, _summary(field, values))

    @staticmethod
    def merge(parts: Sequence["Measures"]) -> "Measures":
        missing, raw, before_step = zip(*parts, strict=True)
        return Measures(sum(missing), Moments.merge(raw), before_step[0].merge(before_step))


def is_fitted(field: Field) -> bool:
    return field.fills_mean or _fitted_step(field) is not None


def fit(field: Field, measures: Measures | None) -> Fitted:
    fitted, step = _settings(field), _fitted_step(field)
    if measures is None or not (measures.raw if field.fills_mean else measures.before_step).rows:
        raise DataError(f"{field.given_name} has no value in train to fit on; give --vocab-from, or leave it unscaled")
    summary = measures.before_step
    if field.fills_mean:
        fitted["fill"] = measures.raw.mean
        fitted["filled_share"] = measures.missing / (measures.missing + measures.raw.rows)  # no record shows it
        if measures.missing:
            filled = _summary(field, pa.array([fitted["fill"]], pa.float32()))
            summary = summary.merge([summary, filled.repeated(measures.missing)])
    if step and step.buckets:
        return fitted | {"boundaries": summary.quantiles(step.buckets)}
    if step and step.name == "z_score":
        return fitted | {"mean": summary.mean, "std": summary.std}
    return fitted | ({"min": summary.least, "max": summary.most} if step else {})


def scaled(field: Field, fitted: Fitted) -> Term:
    """The field's feature, from its parsed value."""
    term = value_of(field)
    if field.fills_mean:
        term = Term("where", FLOAT32, (_is_nan(term), constant(fitted["fill"]).cast(FLOAT32), term))
    term = _after(term, field.steps, fitted)
    return term.cast(FLOAT32) if term.dtype == FLOAT else term


def apply(term: Term, values: pa.Array) -> np.ndarray:
    return compute(term, lambda _: values, len(values))


def reject_outside_log1p(table: Table, rows: ParsedRows) -> ParsedRows:
    faults: Faults = {}
    for field in table.fields:
        for place in (place for place, step in enumerate(field.steps) if step.name == "log1p"):
            values = apply(_after(value_of(field), field.steps[:place], {}), one_array(rows.values[field.name]))
            detail = f"{field.given_name}: log1p needs more than -1; put {{clip: {{min: 0}}}} before it"
            faults |= dict.fromkeys(np.flatnonzero(values <= -1).tolist(), Unusable("out_of_range", detail))
    return rows.without(faults)


def read_fitted(dataset: str, fields: Sequence[Field], may_start: bool) -> dict[str, Fitted]:
    """What an earlier run fitted for the fields. Unless this run `may_start` some anew, it must have all."""
    if not (fields := [field for field in fields if is_fitted(field)]):
        return {}
    path = storage.join(dataset, SCALING)
    try:
        stored = storage.read_json(path) or {}
        kept = {field.name: stored[field.name] for field in fields if field.name in stored}
        changed = [field for field in fields if field.name in kept and not _suits(field, kept[field.name])]
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise DataError(f"{path} is damaged: {error!r}") from error
    if changed:
        raise UsageError(
            f"{path} has {changed[0].name} fitted for another `transform` or `missing`. Set them as they were, or "
            "give the field a new name and add --extend-vocab."
        )
    if not may_start and (absent := [field.name for field in fields if field.name not in kept]):
        raise UsageError(f"{dataset} has no fitted values for {absent[0]}; --extend-vocab would fit them")
    return kept


def scaled_terms(fields: Sequence[Field], fitted: Mapping[str, Fitted]) -> dict[str, Term]:
    return {f.name: scaled(f, fitted.get(f.name, {})) for f in fields if f.steps or f.fills_mean}


def _suits(field: Field, fitted: Fitted) -> bool:
    if any(fitted[key] != value for key, value in _settings(field).items()):
        return False
    step = _fitted_step(field)
    for key in (*_NEEDS.get(step.name if step else "", ()), *["fill"] * field.fills_mean):
        numbers = fitted[key] if key == "boundaries" else [fitted[key]]
        if not all(type(number) is float for number in numbers):
            raise ValueError(f"{field.name} has no number for {key}")
    return True


def _settings(field: Field) -> Fitted:
    """As a config spells them."""

    def spelled(step: Step) -> Any:
        if step.name == "clip":
            return {"clip": [step.least, step.most]}
        return {step.name: step.buckets} if step.buckets else step.name

    return {"transform": list(map(spelled, field.steps)), "missing": "mean" if field.fills_mean else None}


def _fitted_step(field: Field) -> Step | None:
    return next((step for step in field.steps if step.name in FITTED_STEPS), None)


def _summary(field: Field, values: pa.Array) -> Moments | Histogram:
    if (step := _fitted_step(field)) is None:
        return Moments()
    before = apply(_after(value_of(field), field.steps[: field.steps.index(step)], {}).cast(FLOAT), values)
    return (Histogram if step.buckets else Moments).of(before[np.isfinite(before)])


def _after(term: Term, steps: Sequence[Step], fitted: Fitted) -> Term:
    for step in steps:
        bounds = {name: end for name, end in (("maximum", step.least), ("minimum", step.most)) if end is not None}
        if not (step.name == "clip" and term.dtype == INT and all(type(end) is int for end in bounds.values())):
            term = term.cast(FLOAT)
        if step.name == "clip":
            for name, end in bounds.items():
                term = Term(name, term.dtype, (term, constant(end).cast(term.dtype)))
        elif step.name == "log1p":
            term = Term("log1p", FLOAT, (term,))
        elif step.name == "quantiles":
            bucket = Term("bucket", INT, (term,), tuple(fitted["boundaries"]))
            term = Term("where", INT, (_is_nan(term), constant(-1), bucket))
        else:
            is_z = step.name == "z_score"
            start, unit = (fitted["mean"], fitted["std"]) if is_z else (fitted["min"], fitted["max"] - fitted["min"])
            term = Term("divide", FLOAT, (Term("subtract", FLOAT, (term, constant(start))), constant(unit or 1.0)))
    return term


def _is_nan(term: Term) -> Term:
    return Term("isnan", BOOL, (term,))
