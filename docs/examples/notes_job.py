"""A job of your own: a record for each text file, labelled by its folder.

python notes_job.py --input notes --output dataset --split test=0.2
"""

import dataclasses

import pyarrow as pa

from beam_jobs import FileJob, FileOptions, main, option
from transforms import Contents, Feature, Schema, Unusable
from transforms.blobs import blob_column, read_blobs
from transforms.hashing import hash_bytes
from transforms.scan import scan_files


@dataclasses.dataclass(frozen=True, kw_only=True)
class NotesOptions(FileOptions):
    """Turns folders of text files into TFRecords."""

    min_words: int = option(1, "N", "reject notes with fewer words", int)


class NotesJob(FileJob):
    name = "notes"
    options_type = NotesOptions

    def wants(self, path):
        return path.lower().endswith(".txt")

    def scan(self, tasks, context, findings):
        def convert(path, data):
            words = data.lower().split()
            if len(words) < self.options.min_words:
                raise Unusable("too_short", f"has {len(words)} words")
            text = b" ".join(words)
            return hash_bytes(text), len(text), findings.store(text)

        usable, results = scan_files(tasks, findings, convert)
        if not results:
            return None
        hashes, sizes, blobs = zip(*results, strict=True)
        return self.examples(usable, hashes, sizes, text=blob_column(blobs))

    def describe(self, context):
        return Contents(Schema(Feature(name, "bytes", content="text") for name in ("text", "label", "key")))

    def encode(self, examples, contents):
        labels = pa.array([key.partition(b"/")[0] for key in examples["key"].to_pylist()])
        return {"text": read_blobs(examples["text"]), "label": labels, "key": examples["key"]}


if __name__ == "__main__":
    main(NotesJob)
