"""meta.bin: keyed tables and their vocabularies, as the pickle that PaddlePaddle's recommender demo reads."""

import io
import pickle
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from ...core import limits
from ...errors import DataError
from ...stages.fit.vocabulary import Vocabulary
from .config import Field, Table
from .fitting import Range
from .tokens import to_feature

_BATCH_VALUES = 1 << 18


def meta_bin(
    tables: Mapping[Table, pa.Table | None], vocabularies: Mapping[str, Vocabulary], ranges: Mapping[str, Range]
) -> bytes:
    """{table: {"__meta__": its description, key: the other values, ...}} in protocol 2.

    It is pickled a part at a time, since Python's objects take many times the room of their pickle.
    """
    stream = io.BytesIO()
    stream.write(pickle.PROTO + b"\x02" + pickle.EMPTY_DICT)
    for table, rows in tables.items():
        stream.write(_opcodes(table.name) + pickle.EMPTY_DICT)
        for part in _parts(table, rows, vocabularies, ranges):
            stream.write(memoryview(_opcodes(part))[len(pickle.EMPTY_DICT) :])  # so its items go into the open dict
            if stream.tell() > limits.FILE_BYTES:
                raise DataError(f"meta.bin would pass the limit of {limits.FILE_BYTES:,} bytes; add --no-meta-bin")
        stream.write(pickle.SETITEM)
    stream.write(pickle.STOP)
    return stream.getvalue()


def _parts(
    table: Table, rows: pa.Table | None, vocabularies: Mapping[str, Vocabulary], ranges: Mapping[str, Range]
) -> Iterator[dict[Any, Any]]:
    fields = table.read_fields
    others = {position: field for position, field in enumerate(fields) if field.name != table.key[0]}
    described = [_describe(field, vocabularies, ranges) for field in fields]
    yield {"__meta__": {"raw_meta": described, "feature_map": list(others)}}

    width = len(fields) + sum(len(vocabularies[field.name]) for field in fields if field.type == "one_hot_dense")
    for batch in rows.to_batches(max(1, _BATCH_VALUES // width)) if rows else ():
        columns = [to_feature(field, batch[field.name], vocabularies.get(field.name)) for field in others.values()]
        lists = [column.to_pylist() for column in (batch[table.key[0]], *columns)]
        yield {key: values for key, *values in zip(*lists, strict=True)}


def _describe(field: Field, vocabularies: Mapping[str, Vocabulary], ranges: Mapping[str, Range]) -> dict[str, Any]:
    if field.type == "id":
        least, most, rows = ranges.get(field.name, (2**63 - 1, -(2**63), 0))
        return {"is_key": True, "max": most, "min": least, "count": rows, "type": "id"}
    described: dict[str, Any] = {"name": field.given_name, "type": field.type}
    if field.rule:
        described["dict"] = vocabularies[field.name].array.to_pylist()
    if field.type == "embedding":
        described["seq"] = "sequence" if field.sequence else "no_sequence"
    if field.type == "hash":
        described["buckets"] = field.buckets
    return described


def _opcodes(value: Any) -> bytes:
    """The value's pickle without its first and last opcode."""
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream, protocol=2)
    pickler.fast = True  # no memo, whose numbers would clash between parts
    pickler.dump(value)
    return stream.getvalue()[2:-1]
