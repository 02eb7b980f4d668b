"""Equal rows of a pipeline of your own, of which only the schema is known: events or copies."""

import math
from collections.abc import Sequence

import apache_beam as beam
import pyarrow as pa

from ...columns import EVENT
from ...core.batch import INLINE, Spool
from ...core.regroup import Each
from ...core.schema import Feature, Schema
from ...errors import UsageError
from .events import NumberEvents
from .free_text import FindFreeText, mark_events

_LONG_LIST = 256  # a fixed list of this many numbers is pixels or an embedding, and no part of a log


class SeparateEqualRecords(beam.PTransform):
    """Batches whose equal rows share `_id` and `_content` -> the same with distinct ids, ready for AssignSplits.

    Equal rows are copies if they hold free text, a picture, an array or a sequence. `free_text` names the features that
    make rows copies; without it, the schema and the rows show them. A row's own `_event` of false always counts.
    """

    def __init__(self, schema: Schema, free_text: Sequence[str] | None = None, spool: Spool = INLINE) -> None:
        super().__init__()
        self._texts = [feature.name for feature in schema if feature.dtype == "bytes" and not feature.shape]
        self._named = [free_text] if isinstance(free_text, str) else free_text
        for name in self._named or ():
            if name not in self._texts:
                raise UsageError(f"free_text names {name!r}, which is no feature that holds a single text")
        self._are_copies, self._spool = free_text is None and any(map(_is_payload, schema)), spool

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        named, spool = self._named, self._spool
        if self._are_copies:
            rows |= "Mark" >> Each(lambda batch: [spool.extend(batch, {EVENT: pa.repeat(False, len(batch))})])
        elif named is None and self._texts:
            found = beam.pvalue.AsList(rows | FindFreeText(dict.fromkeys(self._texts, False)))
            rows |= "Mark" >> Each(lambda batch, names: [mark_events(batch, names[0], spool)], found)
        else:
            rows |= "Mark" >> Each(lambda batch: [mark_events(batch, named or (), spool)])
        return rows | NumberEvents(spool, new_ids=True)


def _is_payload(feature: Feature) -> bool:
    is_long = feature.is_ragged or (math.prod(filter(None, feature.shape)) >= _LONG_LIST and not feature.vocabulary)
    return is_long or feature.content in ("image", "mask", "array")
