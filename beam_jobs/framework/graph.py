"""The one graph of every job, on every runner: list, scan, split, fit, plan, write, publish."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam

from transforms import storage
from transforms.blobs import changed
from transforms.core import limits, progress
from transforms.core.regroup import Each, only_if
from transforms.dataset.manifest import MANIFEST, REPORT
from transforms.errors import DataError, UsageError
from transforms.hashing import digest
from transforms.scan import Scan
from transforms.stages.assemble import plan_write_publish
from transforms.stages.decide import EPOCH, Decide, Wanted
from transforms.stages.listing import Inventory, ListFiles, read_in_parts, recheck
from transforms.stages.publish.reports import About
from transforms.stages.rejects import Ledger, check_rejects
from transforms.stages.split.assign import AssignSplits
from transforms.stages.workspace import Build, Workspace
from transforms.storage.lease import Lease

from .code_digest import code_digest
from .job import Job, Run
from .options import spell

Step = Callable[[beam.PCollection], beam.PCollection]
AsList, AsSingleton = beam.pvalue.AsList, beam.pvalue.AsSingleton


def build_graph(
    pipeline: beam.Pipeline, job: Job, thin_tasks: Step | None = None, real_output: str = "", lease: Lease | None = None
) -> None:
    """A preview passes a step that samples the tasks, and the output that it stands in for."""
    options, workspace = job.options, Workspace.for_writing(job.options.output, lease)
    spool, option_files = workspace.spool, find_option_files(job)
    about = About(job.name, options.layout, _plain(options.values("scan", "layout")), job.split)
    settings, stamps = _identify(job, option_files)
    code = code_digest(type(job))

    def wanted(found: Inventory) -> Iterator[Wanted]:
        if not found.files:
            raise DataError("\n".join([job.explain_no_input(found.ignored), *found.notes()]))
        job.check_listing(found)
        outline = digest(settings, about.settings, len(options.input), found.files, found.outline)
        yield Wanted(digest(EPOCH, outline, stamps, code, job.roots(), found.digest), outline)

    def scan_one(*arguments: Any) -> Any:
        workspace.keep_lease()
        return job.scan(*arguments)

    files, inventory = pipeline | "List" >> ListFiles(job.roots(), job.wants, [real_output or options.output], spool)
    start = inventory | "Digest" >> Each(wanted) | Decide(workspace, options.overwrite, lambda: check_old_rejects(job))
    seen = start | "StatOptionFiles" >> Each(lambda _: [_stats(option_files)])
    context = job.gather_context(files, start) | "PackContext" >> Each(lambda loaded: [spool.parcel(loaded)])
    run = Run(start, context, spool)
    tasks = job.select(files | "UnlessUpToDate" >> only_if(start), run)

    scan_settings, folder = digest(settings, stamps, code), workspace.work("scan")
    scan = Scan(scan_one, context, folder=folder, settings=scan_settings, spool=spool, task_bytes=job.task_bytes)
    examples, ledgers = job.screen((thin_tasks(tasks) if thin_tasks else tasks) | "Scan" >> scan, run)
    rechecked = (
        files
        | "ReadInParts" >> Each(lambda batch: map(spool.batch, read_in_parts(batch)))
        | "Recheck" >> Each(lambda batch, scanned: recheck(batch) if scanned else [], AsList(ledgers))
    )
    accounted = start | "Account" >> Each(
        lambda build, found, parts, _: _account(job, build, found, parts),
        AsSingleton(inventory),
        AsList(ledgers),
        AsList(rechecked),
    ).with_outputs("ledger", main="build")
    examples = examples | "UnlessRejected" >> only_if(accounted.ledger)

    run = dataclasses.replace(run, ledger=accounted.ledger)
    examples = job.link(examples, run) | "Split" >> AssignSplits(
        job.split, seed=options.seed, stratify=bool(options.stratify), spool=spool, prepared=True
    )
    contents = job.fit(examples, run) | "PackContents" >> Each(
        lambda fitted, before: _recheck_option_files(before) or [spool.parcel(fitted)], AsSingleton(seen)
    )
    examples = job.complete(examples, contents, run)
    results = {"build": accounted.build, "contents": contents, "ledger": accounted.ledger}
    published = plan_write_publish(examples, about, workspace, job.writer(), **results, sizes=job.record_sizes)
    if type(job).finish is not Job.finish:  # a stage costs time, even an empty one
        inventory | "Finish" >> beam.Map(lambda *_: job.finish(), AsList(published))


def check_old_rejects(job: Job) -> None:
    options = job.options
    inputs = storage.read_json(storage.join(options.output, REPORT))["inputs"]
    if not options.max_rejects.allows(inputs["rejected"], inputs["found"]):
        raise DataError(
            f"{options.output} is up to date, but {inputs['rejected']:,} inputs could not be used; its rejects.jsonl "
            f"lists them. Fix them, or accept that with --max-rejects {inputs['rejected']}."
        )


def _account(job: Job, build: Build, found: Inventory, ledgers: list[Ledger]) -> Iterator[Any]:
    """The Build to go on with, and the Ledger of the whole input."""
    ledger = Ledger.merge([Ledger.of(ignored=found.ignored), *ledgers])
    ledger.notes += found.notes()
    progress.count("ignored", found.ignored)
    try:
        check_rejects(ledger, job.options.max_rejects, build.workspace)
        if not ledger.counts["usable"]:
            raise DataError(f"the input gives no examples ({ledger.counts['left_out']:,} were left out)")
    except DataError:
        build.workspace.leave()  # nobody may be waiting for this job, to end its lease for it
        raise
    if denied := ledger.denied_sources():  # with access to these, the same input gives another data set
        build = dataclasses.replace(build, digest=digest(build.digest, *denied))
    build.delete_other_builds()
    yield build
    yield beam.pvalue.TaggedOutput("ledger", ledger)


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    """As JSON values."""

    def plain(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return [plain(item) for item in value]
        return value if isinstance(value, str | int | float | dict | None) else repr(value)

    return {name: plain(value) for name, value in values.items()}


def find_option_files(job: Job) -> dict[str, str]:
    """The flag that names each file. A data set's folder stands for its manifest."""
    return {
        storage.join(path, MANIFEST) if storage.is_folder(path) else path: spell(name)
        for name, value in job.options.values("file").items()
        for path in storage.paths_in(value)
    }


def _identify(job: Job, option_files: dict[str, str]) -> tuple[str, str]:
    """A digest of all that decides a scan beside its input, and one of the stamps of files too large to compare."""
    contents, stamps = [], []
    for path, flag in option_files.items():
        if (found := storage.stat(path)) is None:
            raise UsageError(f"{flag}: {path} does not exist")
        is_small = found.size <= limits.CONFIG_BYTES
        contents.append((flag, digest(storage.read(path)) if is_small else found.size))
        stamps.append(None if is_small else found.stamp)

    def without_paths(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_paths(item) for key, item in value.items()}
        return list(map(without_paths, value)) if isinstance(value, tuple) else storage.is_path(value) or value

    values = _plain(job.options.values("scan")), without_paths(job.options.values("file"))
    return digest(job.name, job.split.uses_time, *values, contents), digest(stamps, list(option_files))


def _stats(paths: Iterable[str]) -> dict[str, tuple[int, int] | None]:
    """As a worker sees them. A config that only the launcher reads may be absent there."""
    return dict(zip(paths, storage.stat_many(list(paths)), strict=True))


def _recheck_option_files(before: dict[str, tuple[int, int] | None]) -> list[Any]:
    for path, now in _stats(before).items():
        if before[path] and now and now != before[path]:
            raise changed(path)
    return []
