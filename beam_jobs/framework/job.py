"""What a job has to say for itself. The graph in graph.py does everything else."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

import apache_beam as beam
import numpy as np
import pyarrow as pa

from transforms.columns import SIZE, numbers
from transforms.core.batch import Spool
from transforms.core.contents import Contents
from transforms.core.regroup import Each
from transforms.core.split_spec import SplitSpec
from transforms.dataset.example import Columns
from transforms.scan import TASK_BYTES, Findings, Scanned
from transforms.stages.listing import Inventory
from transforms.stages.write import RecordWriter, ShardWriter

from .options import Options

OptionsT = TypeVar("OptionsT", bound=Options)


@dataclasses.dataclass(frozen=True)
class Run:
    """What the graph offers to a job's own Beam steps. Every PCollection is empty if the output is up to date."""

    start: beam.PCollection  # one element
    context: beam.PCollection  # one Parcel of what `load_context` gave
    spool: Spool
    ledger: beam.PCollection | None = None  # for `link` and `fit`: one Ledger, with the counts of all scans
    kept: dict[str, Any] = dataclasses.field(default_factory=dict)  # PCollections that one step leaves for a later one

    def load(self, label: str, loader: Callable[[], Any]) -> beam.PCollection:
        """One Parcel of what `loader` gives. It is called once, on a worker."""
        spool = self.spool
        return self.start | label >> Each(lambda _: [spool.parcel(loader())])


class Job(abc.ABC, Generic[OptionsT]):
    """Methods run on workers, so a job holds nothing but its options. They are listed in the order of their use."""

    name: ClassVar[str]
    options_type: ClassVar[type[Options]] = Options
    default_split: ClassVar[str] = "train=0.9,test=0.1"
    task_bytes: ClassVar[int] = TASK_BYTES  # of input for one scan. Less spreads a slow scan more evenly.

    def __init__(self, options: OptionsT) -> None:
        self.options = options

    @property
    def split(self) -> SplitSpec:
        return self.options.split or SplitSpec.parse(self.default_split, requested=False)

    def roots(self) -> list[str]:
        """The folders, or single files, to list. The `root` column counts in this order."""
        return list(self.options.input)

    def worker_extras(self) -> list[str]:
        """The package's extras, such as "tf", that a cluster's workers need beside those for storage."""
        return []

    def wants(self, path: str) -> bool:
        """Whether a file is input. A change to such a file outdates the data set; all others are ignored."""
        return True

    def is_example(self, path: str) -> bool:
        """Whether a file holds examples, unlike a label file. The archives in a folder are read only if none does."""
        return self.wants(path)

    def explain_no_input(self, ignored: int) -> str:
        """The error for when `wants` took no file, and passed over `ignored`."""
        others = f" ({ignored:,} other files were ignored)" if ignored else ""
        return f"{', '.join(self.roots())} has no input for the {self.name} job{others}"

    def check_listing(self, found: Inventory) -> None:
        """Raises DataError if the files that `wants` passed over show that the data set would be incomplete."""

    def load_context(self) -> Any:
        """What every scan needs, such as a class file. It must fit one worker."""
        return None

    def gather_context(self, files: beam.PCollection, start: beam.PCollection) -> beam.PCollection:
        """The context, for the one element of `start`. Override this where it depends on the listed files."""
        return start | "LoadContext" >> Each(lambda _: [self.load_context()])

    def select(self, files: beam.PCollection, run: Run) -> beam.PCollection:
        """Batches of listed files -> batches of tasks, judged by names alone. See `transforms.scan.Scan`."""
        return files

    @abc.abstractmethod
    def scan(self, tasks: pa.Table, context: Any, findings: Findings) -> pa.Table | None:
        """Checks the tasks, and gives a row for each example: see `transforms.columns`. No row holds a payload."""

    def screen(self, scanned: Scanned, run: Run) -> Scanned:
        """Rejects what no single scan can see, such as a repeated key."""
        return scanned

    def link(self, examples: beam.PCollection, run: Run) -> beam.PCollection:
        """Marks examples that must share a split although their bytes differ, such as the copies of a picture."""
        return examples

    def fit(self, examples: beam.PCollection, run: Run) -> beam.PCollection:
        """Batches of examples, with their `_split` -> one Contents. Override this or `describe`."""
        return run.context | "Describe" >> Each(lambda context: [self.describe(context.value)])

    def describe(self, context: Any) -> Contents:
        """The Contents of a job that has nothing to learn from its examples."""
        raise NotImplementedError(f"{type(self).__name__} needs a `describe` or a `fit` method")

    def complete(self, examples: beam.PCollection, contents: beam.PCollection, run: Run) -> beam.PCollection:
        """Adds columns that need other examples, or the one Parcel of Contents. A null `_split` leaves a row out."""
        return examples

    def record_sizes(self, examples: pa.Table, contents: Contents) -> np.ndarray:
        """About how many bytes each record takes, where Fit knows better than Scan did."""
        return numbers(examples, SIZE)

    @abc.abstractmethod
    def encode(self, examples: pa.Table, contents: Contents) -> Columns:
        """A column for each feature, for a few megabytes of examples."""

    def writer(self) -> ShardWriter:
        return RecordWriter(self.encode, self.options.compression)

    def finish(self) -> None:
        """Called once the output is whole, also if it was up to date. It must be safe to repeat."""
