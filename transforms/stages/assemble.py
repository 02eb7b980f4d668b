"""The stages from plan to publish, wired once for the jobs and for `WriteDataset`."""

from collections import OrderedDict
from collections.abc import Callable

import apache_beam as beam
import numpy as np
import pyarrow as pa

from .. import storage
from ..core.contents import Contents
from ..core.regroup import Each
from .plan import Plan, PlanShards
from .publish.reports import About
from .publish.transform import Publish
from .remember import Remember
from .split.duplicates import FindDuplicates
from .workspace import Workspace
from .write import ShardWriter, WriteShards


def plan_write_publish(
    examples: beam.PCollection,
    about: About,
    workspace: Workspace,
    writer: ShardWriter,
    *,
    build: beam.PCollection,
    contents: beam.PCollection,
    ledger: beam.PCollection,
    sizes: Callable[[pa.Table, Contents], np.ndarray] | None = None,
) -> beam.PCollection:
    """Batches with `_split` -> the report, once the data set is in place.

    `build` holds one Build, `contents` one Parcel of Contents, and `ledger` one Ledger. All are empty if the output is
    up to date.
    """
    spool = workspace.spool
    # A stock FnApiRunner can hand over an empty side input if the same PCollection is a later main input.
    side_build = build | "CopyBuild" >> Each(lambda one: [one])
    planner = PlanShards(contents, about.layout, seed=about.settings["seed"], spec=about.spec, sizes=sizes, spool=spool)
    plan = examples | Remember(
        "Plan", planner, build, lambda parcel: parcel.value.to_json(), lambda saved: spool.parcel(Plan.from_json(saved))
    )
    receipts = examples | "Write" >> WriteShards(writer, plan, contents, side_build, sizes=sizes, spool=spool)
    duplicates = examples | Remember("Duplicates", FindDuplicates(spool), build, dict, OrderedDict)
    results = {"receipts": receipts, "plan": plan, "contents": contents, "ledger": ledger, "duplicates": duplicates}
    return build | "Publish" >> Publish(about, **results, spread=not storage.is_local(workspace.output))
