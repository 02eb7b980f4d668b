"""Gathers the boxes of a batch of tasks, as they were drawn, before any image is opened."""

import os
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...core.escaping import name_text
from ...errors import Unusable
from ...scan import Findings, read_files
from .annotations import BOXES, Problem, box_table, to_corners
from .pairing import DETAIL, ENTRY, PREFIX, REASON, UNANNOTATED
from .plan import BoxInput
from .settings import FRACTIONS, PIXELS
from .sidecars import Sidecar, read_voc, read_yolo

BOXES_READ = "boxes_read"  # a count in the ledger, beside UNANNOTATED
ROW = "row"


class Drawn(NamedTuple):
    """The annotations of some tasks. All but `boxes` has a value for each task."""

    boxes: pa.Table
    counts: np.ndarray
    sizes: np.ndarray
    in_pixels: np.ndarray
    ids: np.ndarray  # -1 for none
    problems: dict[int, Problem]


def annotated_tasks(tasks: pa.Table, plan: BoxInput, findings: Findings) -> tuple[pa.Table, Drawn]:
    """The tasks whose annotations are usable, each with its row in the result. The others are accounted for."""
    drawn = _from_files(tasks, plan) if plan.files else _from_sidecars(tasks, plan)
    findings.counts[BOXES_READ] += len(drawn.boxes)
    problems = drawn.problems
    if plan.is_closed and plan.classes:
        names, owners = drawn.boxes["name"], np.repeat(np.arange(len(tasks)), drawn.counts)
        for box in pc.indices_nonzero(pc.invert(pc.is_in(names, pa.array(plan.classes.values())))).to_pylist():
            problem = Problem("unknown_class", f"the class {names[box].as_py()!r} is not among those listed")
            problems.setdefault(int(owners[box]), problem)
    is_usable = np.array(tasks[REASON].is_null())
    for task in tasks.filter(~is_usable).select([col.SOURCE, REASON, DETAIL]).to_pylist():
        if task[REASON] == UNANNOTATED:
            findings.counts.update([col.LEFT_OUT, UNANNOTATED])
        else:
            findings.reject(task[col.SOURCE], task[REASON], task[DETAIL])
    for row, problem in problems.items():
        if is_usable[row]:
            reject(tasks, row, problem, findings)
            is_usable[row] = False
    return col.with_column(tasks, ROW, np.arange(len(tasks))).filter(is_usable), drawn


def reject(tasks: pa.Table, row: int, problem: Problem, findings: Findings) -> None:
    file = name_text(tasks[PREFIX + col.SOURCE][row].as_py())
    findings.reject(tasks[col.SOURCE][row].as_py(), problem.reason, f"in {file}, {problem.detail}")


def _empty(tasks: int, boxes: pa.Table) -> Drawn:
    return Drawn(boxes, np.zeros(tasks, np.int64), np.zeros((tasks, 2)), np.zeros(tasks, bool), np.full(tasks, -1), {})


def _from_files(tasks: pa.Table, plan: BoxInput) -> Drawn:
    drawn, parts, owners = _empty(len(tasks), BOXES.empty_table()), [BOXES.empty_table()], [np.empty(0, np.int64)]
    for path in tasks[PREFIX + "path"].drop_null().unique():
        file = plan.files[os.fsdecode(path.as_py())]
        rows = np.flatnonzero(pc.equal(tasks[PREFIX + "path"], path).fill_null(False))
        entries, known = tasks[ENTRY].take(rows).to_numpy(), file.entries
        counts = drawn.counts[rows] = known.counts[entries]
        drawn.sizes[rows], drawn.in_pixels[rows] = known.sizes[entries], file.units == PIXELS
        drawn.ids[rows] = -1 if known.ids is None else known.ids[entries]
        pairs = zip(rows.tolist(), entries.tolist(), strict=True)
        drawn.problems.update((row, known.problems[entry]) for row, entry in pairs if entry in known.problems)
        parts.append(known.boxes.take(ranges(file.starts[entries], counts)))
        owners.append(np.repeat(rows, counts))
    return drawn._replace(boxes=pa.concat_tables(parts).take(np.argsort(np.concatenate(owners), kind="stable")))


def _from_sidecars(tasks: pa.Table, plan: BoxInput) -> Drawn:
    settings, is_yolo = plan.settings, plan.format == "yolo"
    drawn, read = _empty(len(tasks), BOXES.empty_table()), list[Sidecar]()
    rows = np.flatnonzero(tasks[ENTRY].is_valid())
    for row, data in zip(rows.tolist(), read_files(tasks.take(rows), PREFIX), strict=True):
        try:
            if isinstance(data, Unusable):
                raise data
            if is_yolo:
                read.append(sidecar := read_yolo(data, settings.encoding, plan.yolo_names, plan.has_keypoints))
            else:
                read.append(sidecar := read_voc(data, settings.encoding))
            drawn.counts[row], drawn.sizes[row], problem = len(sidecar.names), sidecar.size, sidecar.problem
        except Unusable as flaw:
            problem = Problem(flaw.reason, flaw.detail)
        if problem:
            drawn.problems[row] = problem
    drawn.in_pixels[:] = (settings.box_units or (FRACTIONS if is_yolo else PIXELS)) == PIXELS
    values = np.array([box for one in read for box in one.values], np.float64).reshape(-1, 4)
    corners = to_corners(values, settings.box_format or ("cxcywh" if is_yolo else "xyxy"), settings.pixel_origin)
    names = pa.array([name for one in read for name in one.names], pa.string())
    return drawn._replace(boxes=box_table(corners, names, difficult=[flag for one in read for flag in one.difficult]))


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
