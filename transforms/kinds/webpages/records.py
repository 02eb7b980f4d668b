"""Decides which relatives are labeled, once the splits are known, and builds the records' vectors."""

import dataclasses
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...blobs import read_blobs
from ...core.contents import Contents
from ...core.schema import Feature, Schema
from ...core.split_spec import is_train
from ...dataset.example import Columns
from ...formats.word_vectors import WordVectors
from .scanning import Context
from .sites import UNLABELED, Sites

_RECORD_OVERHEAD = 250


class PageTotals(NamedTuple):
    """What is learned from the data set's own pages."""

    sites: Sites
    counts: Counter[str]

    @staticmethod
    def of(pages: pa.Table, categories: list[str], is_directory: bool) -> "PageTotals":
        """A page outside `train` bars its site. The others matter only where they serve as the directory."""
        split = pages[col.SPLIT].combine_chunks()
        in_train = np.array([*map(is_train, split.dictionary.to_pylist()), False])[split.indices.fill_null(-1)]
        labels = np.where(in_train, _labels(pages, categories), UNLABELED)
        kept = ~in_train | is_directory
        tokens, unknown = (col.numbers(pages, name) for name in ("tokens", "unknown"))
        counts = Counter(tokens=int(tokens.sum()), unknown_tokens=int(unknown.sum()), empty=int((tokens == 0).sum()))
        return PageTotals(Sites.of(col.numbers(pages, "site")[kept], labels[kept]), counts)

    @staticmethod
    def merge(parts: "list[PageTotals]") -> "PageTotals":
        return PageTotals(Sites.merge([part.sites for part in parts]), sum((part.counts for part in parts), Counter()))


class Relatives(NamedTuple):
    """Those that are kept, for some pages."""

    labels: np.ndarray
    labeled: np.ndarray  # how many of each page
    places: np.ndarray  # of each unlabeled one, among its page's relatives
    unlabeled: np.ndarray


@dataclasses.dataclass(frozen=True)
class Records:
    vectors: WordVectors
    sites: Sites
    categories: list[str]
    html_len: int
    max_relatives: int

    def relatives(self, pages: pa.Table) -> Relatives:
        listed = pages["relatives"].combine_chunks()
        sites, counts = listed.flatten().to_numpy(), pc.list_value_length(listed).to_numpy()
        owners = np.repeat(np.arange(len(pages)), counts)
        firsts = (counts.cumsum() - counts)[owners]
        labels = np.where(sites == col.numbers(pages, "site")[owners], UNLABELED, self.sites.look_up(sites))

        def first_few(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            before = chosen.cumsum() - chosen
            kept = np.flatnonzero(chosen & (before - before[firsts] < self.max_relatives))
            return kept, np.bincount(owners[kept], minlength=len(pages))

        (labeled, la_len), (unlabeled, un_len) = first_few(labels != UNLABELED), first_few(labels == UNLABELED)
        return Relatives(labels[labeled], la_len, unlabeled - firsts[unlabeled], un_len)

    def sizes(self, pages: pa.Table) -> np.ndarray:
        kept = self.relatives(pages)
        floats = (1 + kept.unlabeled) * self.html_len * self.vectors.dimension + kept.labeled * len(self.categories)
        return 4 * floats + _RECORD_OVERHEAD

    def columns(self, pages: pa.Table) -> Columns:
        kept, blobs = self.relatives(pages), read_blobs(pages["ids"])
        ids = np.frombuffer(b"".join(blobs), self.vectors.id_type).reshape(-1, self.html_len)
        texts = np.array([len(blob) for blob in blobs]) // ids[0].nbytes
        own = texts.cumsum() - texts
        target = self.vectors.matrix.take(ids[own], axis=0)
        unlabeled = self.vectors.matrix.take(ids[np.repeat(own + 1, kept.unlabeled) + kept.places], axis=0)
        one_hot = (kept.labels[:, None] == np.arange(len(self.categories))).astype(np.float32)
        offsets = np.arange(len(pages) + 1, dtype=np.int32) * target[0].nbytes
        return {
            "label": _labels(pages, self.categories),
            "target": pa.Array.from_buffers(pa.binary(), len(pages), [None, *map(pa.py_buffer, (offsets, target))]),
            "un_len": kept.unlabeled,
            "unlabeled": _lists(unlabeled, kept.unlabeled * target[0].size),
            "la_len": kept.labeled,
            "labeled": _lists(one_hot, kept.labeled * len(self.categories)),
            "key": pages["key"],
            "url": pages["url"],
        }


def describe(totals: PageTotals, context: Context) -> Contents[Records]:
    categories = context.categories.names
    vectors, most, counts = context.words.vectors, context.max_relatives, totals.counts
    sites = Sites.merge([totals.sites, context.directory.relabeled(categories)]) if context.directory else totals.sites
    text = (context.html_len, vectors.dimension)
    schema = Schema(
        [
            Feature("label", "int64", vocabulary="label"),
            Feature("target", "bytes", content="array", decoded_shape=text, decoded_dtype="float32"),
            Feature("un_len", "int64"),
            Feature("unlabeled", "float32", (None, *text), pad_to=most),
            Feature("la_len", "int64"),
            Feature("labeled", "float32", (None, len(categories)), pad_to=most),
            Feature("key", "bytes", content="text"),
            Feature("url", "bytes", content="text"),
        ]
    )
    labeling = int((sites.labels != UNLABELED).sum())
    notes = [
        f"categories: {', '.join(categories[:10])}" + f" and {len(categories) - 10:,} more" * (len(categories) > 10),
        f"word vectors: {vectors.count:,} of {vectors.dimension} numbers; "
        f"{counts['unknown_tokens'] / max(1, counts['tokens']):.1%} of the pages' tokens are unknown",
        f"sites that label a relative: {labeling:,}",
    ]
    if counts["empty"]:
        notes.append(f"pages without text: {counts['empty']:,}")
    report = {
        "word_vectors": {"words": vectors.count, "dimension": vectors.dimension},
        "tokens": {"read": counts["tokens"], "unknown": counts["unknown_tokens"]},
        "pages_without_text": counts["empty"],
        "labeling_sites": labeling,
    }
    records = Records(vectors, sites, categories, context.html_len, most)
    contents = Contents(
        schema, {"label": list(categories)}, report=report, notes=notes, has_classes=True, encoder=records
    )
    return context.categories.layout.added_to(contents)


def _labels(pages: pa.Table, categories: list[str]) -> np.ndarray:
    return pc.index_in(pages[col.LABEL], pa.array(categories, pa.string())).to_numpy()


def _lists(values: np.ndarray, lengths: np.ndarray) -> pa.ListArray:
    return pa.ListArray.from_arrays(np.append(0, lengths.cumsum()).astype(np.int32), values.reshape(-1))
