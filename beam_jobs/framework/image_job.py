"""What the jobs share whose examples are pictures."""

from typing import TypeVar

import apache_beam as beam

from transforms.kinds.copies.transform import LinkCopies

from .file_job import FileJob
from .image_options import ToneOptions
from .job import Run

ToneOptionsT = TypeVar("ToneOptionsT", bound=ToneOptions)


class ImageJob(FileJob[ToneOptionsT]):
    """Its scan must give the `PICTURE_COLUMNS`, as `transforms.kinds.images.measure` makes them."""

    def link(self, examples: beam.PCollection, run: Run) -> beam.PCollection:
        options = self.options
        return examples | "Copies" >> LinkCopies(run.ledger, options.tones, drop=options.drop_copies, spool=run.spool)
