"""What describes the staged shards: the manifest, the reports, the vocabularies and the TFDS files."""

import datetime
import itertools
import os
import platform
import secrets
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa

from ... import __version__, storage
from ...core.batch import Parcel
from ...core.contents import Contents, Receipt
from ...core.settings import Layout
from ...core.split_spec import SplitSpec
from ...dataset.manifest import REJECTS, REPORT, REPORT_PAGE, new_manifest
from ...dataset.readers.messages import Values
from ...dataset.readers.stored import StoredDataset
from ...dataset.report.page import render_report
from ...dataset.statistics.summary import features_report
from ...dataset.tfds import tfds_files
from ...errors import DataError, ShardwrightError
from ..plan import Plan
from ..rejects import Ledger, first_of_each_reason, reject_lines
from ..split.duplicates import merge_duplicates, take_originals
from ..staging import stage, staged_file
from ..summaries import merge_shard_summaries
from ..workspace import Build


class About(NamedTuple):
    """What is known of a data set before its input is read."""

    job: str
    layout: Layout
    settings: dict[str, Any]
    spec: SplitSpec | None = None


def stage_reports(
    about: About,
    build: Build,
    plan: Parcel[Plan],
    contents: Parcel[Contents],
    ledger: Ledger,
    receipts: list[Receipt],
    duplicates: list[dict[str, Any]],
) -> dict[str, Any]:
    """Stages every file beside the shards, and returns the manifest."""
    receipts = sorted({receipt.number: receipt for receipt in receipts}.values())  # a retry may bring one twice
    reject_table = ledger.reject_table()
    copies, originals = take_originals(merge_duplicates(duplicates))
    report = _report(about, plan.value, contents.value, ledger, reject_table, copies)
    manifest = _manifest(about, plan.value, contents.value, receipts)
    _check_account(report, manifest)
    with staged_file(build, REJECTS) as rejects:
        for line in reject_lines(reject_table):
            rejects.write(line)
    vocabularies = contents.value.vocabularies
    files = {f"vocab/{name}.json": _json_list(tokens) for name, tokens in vocabularies.items()}
    files |= {name: data if isinstance(data, bytes) else data.value for name, data in contents.value.files.items()}
    files |= tfds_files(manifest, about.layout.template, vocabularies)
    summaries, listing = merge_shard_summaries(build, plan.value, receipts)
    report["features"] = features_report(contents.value.schema, summaries, vocabularies, contents.value.missing_values)
    files[REPORT] = storage.json_bytes(report)
    if not build.is_dry:  # which has no shards to take samples from
        staged = _Staged(build, manifest, plan.value, receipts)
        files[REPORT_PAGE] = render_report(
            report, staged, vocabularies, first_of_each_reason(reject_table, 3), summaries, originals
        )
    manifest["files"] += [rejects.entry, *listing, *(stage(build, name, data) for name, data in files.items())]
    manifest["files"].sort(key=lambda entry: entry["path"])
    _check_distinct([entry["path"] for entry in manifest["files"]])
    return manifest


class _Staged(StoredDataset):
    """The data set before it is published, for the report to take its samples from."""

    def __init__(self, build: Build, manifest: dict[str, Any], plan: Plan, receipts: list[Receipt]) -> None:
        super().__init__(build.workspace.output, manifest)
        self._build = build
        self._sample_files = {plan.shards[r.number].split: r.samples for r in reversed(receipts)}

    def samples(self, split: str, count: int) -> Iterator[dict[str, Values]]:
        yield from super().samples(split, count)
        for paths in self._sample_files[split][:count]:
            files = {name: Values("bytes", [storage.read(self.path(path))]) for name, path in paths.items()}
            yield files | {"key": Values("bytes", [os.fsencode(next(iter(paths.values())))])}

    def path(self, name: str) -> str:
        """An earlier try at publishing may have moved the file into place already."""
        staged = self._build.staged(name)
        return staged if storage.stat(staged) else super().path(name)


def _json_list(tokens: Sequence[Any]) -> bytes:
    """In parts, since millions of Python strings take far more room than their JSON."""
    parts = (storage.json_bytes(tokens[start : start + 65_536], None)[1:-2] for start in range(0, len(tokens), 65_536))
    return b"[%s]\n" % b", ".join(parts)


def _manifest(about: About, plan: Plan, contents: Contents, receipts: list[Receipt]) -> dict[str, Any]:
    splits: dict[str, Any] = {name: {"examples": 0, "shards": []} for name in plan.splits}
    for receipt in receipts:
        split = splits[plan.shards[receipt.number].split]
        split["examples"] += receipt.examples
        split["shards"] += [receipt.shard] if receipt.shard else []
    return new_manifest(
        name=about.layout.name,
        job=about.job,
        settings=about.settings,
        **({"input_layout": contents.report["layout"]} if "layout" in contents.report else {}),
        compression=about.layout.compression,
        schema=contents.schema.to_json(),
        splits=splits,
        files=[entry for receipt in receipts for entry in receipt.files],
    )


def _report(
    about: About, plan: Plan, contents: Contents, ledger: Ledger, rejects: pa.Table, duplicates: dict[str, Any]
) -> dict[str, Any]:
    splits: dict[str, Any] = {
        name: {"examples": split.examples} | ({"classes": split.classes} if contents.has_classes else {})
        for name, split in plan.splits.items()
    }
    if (spec := about.spec) and spec.requested and not spec.uses_time:
        divided = plan.left_out - duplicates.get("dropped", 0) + sum(splits[name]["examples"] for name in spec.names)
        for share, target in zip(spec.shares, spec.targets(divided), strict=True):
            if "count" in spec.kinds or about.settings.get("stratify"):
                splits[share.name] |= {"target": target, "excess": max(0, splits[share.name]["examples"] - target)}
    reasons = rejects["reason"].value_counts().to_pylist()
    return {
        "name": about.layout.name,
        "job": about.job,
        "inputs": {
            "found": ledger.found,
            "written": sum(split.examples for split in plan.splits.values()),
            "rejected": ledger.counts["rejected"],
            "left_out": ledger.counts["left_out"] + plan.left_out,
            "ignored": ledger.counts["ignored"],
        },
        "splits": splits,
        "empty_splits": plan.empty,
        "rejects": dict(sorted((reason["values"], reason["counts"]) for reason in reasons)),
        "duplicates": duplicates,
        "vocabularies": {field: len(tokens) for field, tokens in contents.vocabularies.items()},
        "notes": [*ledger.notes, *contents.notes],
    } | contents.report


def _check_account(report: dict[str, Any], manifest: dict[str, Any]) -> None:
    """The scan, the plan and the writers each counted on their own."""
    inputs, written = report["inputs"], sum(split["examples"] for split in manifest["splits"].values())
    if not inputs["written"] == written == inputs["found"] - inputs["rejected"] - inputs["left_out"]:
        raise ShardwrightError(f"{written:,} examples were written, which does not agree with {inputs}")


def _check_distinct(sorted_paths: list[str]) -> None:
    for path, following in itertools.pairwise(sorted_paths):
        if path == following:
            raise DataError(f"two inputs would both be written to {path}; rename one of them")


def facts_of_this_run() -> dict[str, Any]:
    return {
        "id": secrets.token_hex(8),
        "finished": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "host": platform.node(),
        "versions": {"shardwright": __version__, "python": platform.python_version(), "apache-beam": beam.__version__},
    }
