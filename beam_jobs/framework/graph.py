"""The one graph of every job, on every runner: list, scan, split, fit, plan, write, publish."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam

from transforms import storage
from transforms.core import limits, progress
from transforms.core.regroup import Each, only_if
from transforms.dataset.manifest import MANIFEST, REPORT
from transforms.errors import DataError, UsageError
from transforms.hashing import digest
from transforms.scan import Scan
from transforms.stages.listing import Inventory, ListFiles
from transforms.stages.plan import Plan, PlanShards
from transforms.stages.publish import About, Publish
from transforms.stages.rejects import Ledger, check_rejects
from transforms.stages.remember import Remember
from transforms.stages.split.assign import AssignSplits
from transforms.stages.split.duplicates import FindDuplicates
from transforms.stages.workspace import EPOCH, Build, Workspace
from transforms.stages.write import WriteShards

from ..cli.flags import spell
from .job import Job, Run

Step = Callable[[beam.PCollection], beam.PCollection]


def build_graph(pipeline: beam.Pipeline, job: Job, thin_tasks: Step | None = None, real_output: str = "") -> None:
    """A preview passes a step that samples the tasks, and the output that it stands in for."""
    options, workspace = job.options, Workspace(job.options.output)
    spool, seed = workspace.spool, options.seed
    about = About(job.name, options.layout, _plain(options.values("scan", "layout")), job.split)
    scan_settings = digest(EPOCH, job.name, _plain(options.values("scan")), job.split.uses_time, _files(job))
    all_settings = digest(scan_settings, about.settings, len(options.input))

    files, inventory = pipeline | "List" >> ListFiles(job.roots(), job.wants, [real_output or options.output], spool)
    build = inventory | "Decide" >> Each(
        lambda found: _decide(job, digest(all_settings, found.files, found.digest), found)
    )
    context = job.gather_context(files, build) | "PackContext" >> Each(lambda loaded: [spool.parcel(loaded)])
    run = Run(build, context, spool)
    tasks = job.select(files | "UnlessUpToDate" >> only_if(build), run)

    scan = Scan(
        job.scan, context, folder=workspace.work("scan"), settings=scan_settings, spool=spool, task_bytes=job.task_bytes
    )
    examples, ledger = job.screen((thin_tasks(tasks) if thin_tasks else tasks) | "Scan" >> scan, run)
    ledger = build | "Account" >> Each(
        lambda _, found, ledgers: [_account(job, found, ledgers)],
        beam.pvalue.AsSingleton(inventory),
        beam.pvalue.AsList(ledger),
    )
    examples = examples | "UnlessRejected" >> only_if(ledger)

    examples |= "Split" >> AssignSplits(job.split, seed=seed, stratify=bool(options.stratify), spool=spool)
    contents = job.fit(examples, run) | "PackContents" >> Each(lambda fitted: [spool.parcel(fitted)])
    planner = PlanShards(contents, about.layout, seed=seed, spec=job.split, sizes=job.record_sizes, spool=spool)
    plan = examples | Remember(
        "Plan", planner, build, lambda parcel: parcel.value.to_json(), lambda saved: spool.parcel(Plan.from_json(saved))
    )
    receipts = examples | "Write" >> WriteShards(
        job.writer(), plan, contents, build, sizes=job.record_sizes, spool=spool
    )
    duplicates = examples | Remember("Duplicates", FindDuplicates(spool), build, dict, OrderedDict)
    published = build | "Publish" >> Publish(
        about, receipts=receipts, plan=plan, contents=contents, ledger=ledger, duplicates=duplicates
    )
    if type(job).finish is not Job.finish:  # a stage costs time, even an empty one
        inventory | "Finish" >> beam.Map(lambda *_: job.finish(), beam.pvalue.AsList(published))


def _decide(job: Job, name: str, found: Inventory) -> Iterator[Build]:
    options, workspace = job.options, Workspace(job.options.output)
    if not found.files:
        raise DataError(job.explain_no_input(found.ignored))
    if build := workspace.start(name, options.overwrite):
        yield build
        return
    inputs = storage.read_json(workspace.path(REPORT))["inputs"]
    if not options.max_rejects.allows(inputs["rejected"], inputs["found"]):
        raise DataError(
            f"{options.output} is up to date, but {inputs['rejected']:,} inputs could not be used; its rejects.jsonl "
            f"lists them. Fix them, or accept that with --max-rejects {inputs['rejected']}."
        )


def _account(job: Job, found: Inventory, ledgers: list[Ledger]) -> Ledger:
    ledger = Ledger.merge([Ledger.of(ignored=found.ignored), *ledgers])
    progress.count("ignored", found.ignored)
    check_rejects(ledger, job.options.max_rejects, Workspace(job.options.output).rejects)
    if not ledger.counts["usable"]:
        raise DataError(f"the input gives no examples ({ledger.counts['left_out']:,} were left out)")
    return ledger


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    """As JSON values."""

    def plain(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return [plain(item) for item in value]
        return value if isinstance(value, str | int | float | dict | None) else repr(value)

    return {name: plain(value) for name, value in values.items()}


def _files(job: Job) -> dict[str, Any]:
    """What stands for the files that options name: a small one's content, a large one's size and time."""

    def identity(flag: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: identity(flag, item) for key, item in value.items()}
        if isinstance(value, tuple):
            return [identity(flag, item) for item in value]
        if not storage.is_path(value):
            return value
        path = storage.join(value, MANIFEST) if storage.is_folder(value) else value
        found = storage.stat(path)
        if found is None:
            raise UsageError(f"{flag}: {path} does not exist")
        return digest(storage.read(path)) if found.size <= limits.CONFIG_BYTES else found

    return {name: identity(spell(name), value) for name, value in job.options.values("file").items()}
