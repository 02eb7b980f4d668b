"""Word vectors in the text formats of GloVe, word2vec and fastText."""

import collections
import concurrent.futures
import dataclasses
import functools
import re
import unicodedata
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .. import storage
from ..core import limits
from ..core.checksums import new_checksum
from ..core.key_index import KeyIndex
from ..errors import DataError
from ..hashing import digest
from ..storage import Span
from ..storage.mirror import shared_view
from .delimited.blocks import Block, TextFile, read_blocks
from .delimited.dialect import Dialect

_THREADS = 4  # Arrow parses without the GIL, and the other workers have nothing to do yet
_NUMBER = re.compile(rb"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_HEADER = re.compile(rb"\s*\d+[ \t]+(\d{1,9})\s*")
_Rows = tuple[pa.Array, np.ndarray]  # tokens, and a vector for each


@dataclasses.dataclass(frozen=True)
class WordVectors:
    """A word's id is its row. One more row holds the mean vector, for unknown words and padding."""

    count: int
    dimension: int
    stored: Span  # the matrix is mapped, not copied, so the workers on one machine share it
    checksum: str

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        return np.frombuffer(shared_view(self.stored, self.checksum), "<f4").reshape(-1, self.dimension)

    @property
    def id_type(self) -> np.dtype:
        return np.min_scalar_type(self.unknown_id)

    @property
    def unknown_id(self) -> int:
        return self.count


@dataclasses.dataclass(frozen=True)
class Words:
    index: KeyIndex
    vectors: WordVectors

    def ids(self, tokens: list[str]) -> np.ndarray:
        found = self.index.positions(pa.array(tokens, pa.binary()))
        return np.where(found < 0, self.vectors.unknown_id, found).astype(self.vectors.id_type)


def read_words(path: str, folder: str) -> Words:
    """Parses the file, and keeps its matrix in `folder`. Of a repeated token, the first row counts."""
    file = TextFile.at(path, "latin-1")  # which takes any bytes
    dimension, first_line = _shape(file)
    target = storage.join(folder, f"vectors-{digest(path, storage.stat(path))}")
    tokens, total, size, checksum = [], np.zeros(dimension), 0, new_checksum()
    with storage.store_for(target).create(target) as stored:
        for some_tokens, vectors in _parsed_blocks(file, dimension, first_line):
            if (size := size + vectors.nbytes) > limits.VECTOR_BYTES:
                raise DataError(f"{path} has over {limits.VECTOR_BYTES // 4:,} numbers, the limit; keep its first rows")
            tokens.append(some_tokens)
            total += vectors.sum(0, np.float64)
            stored.write(data := vectors.reshape(-1).view(np.uint8).data)
            checksum.update(data)
        words = sum(map(len, tokens))
        stored.write(mean := (total / words).astype("<f4").tobytes())
        checksum.update(mean)
    index = KeyIndex(_first_of_each(pa.concat_arrays(tokens)))
    return Words(index, WordVectors(words, dimension, Span(target, 0, size + 4 * dimension), checksum.hexdigest()))


def _shape(file: TextFile) -> tuple[int, int]:
    """The numbers in a row, and the line on which the rows start."""
    rows: list[tuple[int, bytes]] = []
    for block in read_blocks(file, Dialect(" ", None, 1, 1), quoted=False):
        rows += _lines(block)
        if len(rows) > 1:
            break
    if not rows:
        raise DataError(f"{file.path} holds no word vectors")
    header = len(rows) > 1 and _HEADER.fullmatch(rows[0][1])
    if header and (int(header[1]) == 1 or _numbers_at_end(rows[1][1]) != 1):  # else it is a word with one number
        return _checked(file, rows[1], int(header[1])), rows[1][0]
    return _checked(file, rows[0], max(1, _numbers_at_end(rows[0][1]))), rows[0][0]


def _checked(file: TextFile, row: tuple[int, bytes], dimension: int) -> int:
    _split_row(file, *row, dimension)
    if not 0 < dimension <= limits.VECTOR_DIMENSION:
        raise DataError(f"{file.path} has vectors of {dimension:,} numbers; the limit is {limits.VECTOR_DIMENSION:,}")
    return dimension


def _parsed_blocks(file: TextFile, dimension: int, first_line: int) -> Iterator[_Rows]:
    with concurrent.futures.ThreadPoolExecutor(_THREADS) as threads:
        pending: collections.deque[concurrent.futures.Future[_Rows]] = collections.deque()
        for block in read_blocks(file, Dialect(" ", None, 1, first_line), quoted=False):
            pending.append(threads.submit(_parse, file, block, dimension))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _parse(file: TextFile, block: Block, dimension: int) -> _Rows:
    tokens, vectors = _parse_regular(block.data, dimension) or _parse_by_line(file, block, dimension)
    if not (finite := np.isfinite(vectors)).all():
        line, _ = _lines(block)[finite.all(1).argmin()]
        raise DataError(f"{file.path}, line {line}: the vector has a value that is not a finite number")
    return tokens, vectors


def _parse_regular(data: bytes, dimension: int) -> _Rows | None:
    """None unless single spaces divide every row alike. word2vec and fastText end each row with one."""
    numbers = [str(place) for place in range(dimension)]
    ending = ["end"] if data[-3:].rstrip(b"\r\n").endswith(b" ") else []
    types = {"token": pa.binary(), "end": pa.null()} | dict.fromkeys(numbers, pa.float32())
    try:
        table = pa.csv.read_csv(
            pa.py_buffer(data),
            pa.csv.ReadOptions(column_names=["token", *numbers, *ending], use_threads=False, block_size=len(data) + 1),
            pa.csv.ParseOptions(delimiter=" ", quote_char=False),
            pa.csv.ConvertOptions(column_types=types, null_values=[""]),
        )
    except pa.ArrowInvalid:
        return None
    values = table.select(numbers).combine_chunks()
    if not len(table) or any(column.null_count for column in values.columns):
        return None
    return table["token"].combine_chunks(), values.to_batches()[0].to_tensor().to_numpy()


def _parse_by_line(file: TextFile, block: Block, dimension: int) -> _Rows:
    lines = _lines(block)
    rows = [_split_row(file, line, row, dimension) for line, row in lines]
    try:
        values = pa.array([numbers for _, numbers in rows], pa.list_(pa.binary())).flatten().cast(pa.float32())
    except pa.ArrowInvalid:
        bad = next((line, row) for line, row in lines if _numbers_at_end(row) < dimension)
        raise _not_a_vector(file, *bad, dimension) from None
    return pa.array([token for token, _ in rows], pa.binary()), values.to_numpy().reshape(-1, dimension)


def _split_row(file: TextFile, line: int, row: bytes, dimension: int) -> tuple[bytes, list[bytes]]:
    """A token may hold spaces, but one that ends in a number is rather a row that is too long."""
    fields = row.rsplit(None, dimension)
    if len(fields) == dimension and row[:1].isspace() and _NUMBER.fullmatch(fields[0]):  # the token is white space
        return b"", fields
    if len(fields) <= dimension or _numbers_at_end(fields[0]) or not _NUMBER.fullmatch(fields[-1]):
        raise _not_a_vector(file, line, row, dimension)
    return fields[0].strip(), fields[1:]


def _not_a_vector(file: TextFile, line: int, row: bytes, dimension: int) -> DataError:
    expected = "numbers" if dimension == 1 else f"{dimension} numbers"
    return DataError(
        f"{file.path}, line {line}: expected a word and {expected} between spaces, but found {_numbers_at_end(row)} in "
        f"{row[:40].decode(errors='replace')!r}. Word vectors must be text, not binary or UTF-16, with decimal points."
    )


def _numbers_at_end(row: bytes) -> int:
    fields = row.split()[:0:-1]
    return next((count for count, field in enumerate(fields) if not _NUMBER.fullmatch(field)), len(fields))


def _lines(block: Block) -> list[tuple[int, bytes]]:
    return [(line, row) for line, row in enumerate(block.data.splitlines(), block.line) if row and not row.isspace()]


def _first_of_each(tokens: pa.Array) -> pa.Array:
    """The tokens with accents composed, as the tokeniser gives them, and null for each repeat."""
    accented = pc.match_substring_regex(tokens, "[^\\x00-\\x7f]")
    texts = (token.decode(errors="surrogateescape") for token in tokens.filter(accented).to_pylist())
    composed = [unicodedata.normalize("NFC", text).encode(errors="surrogateescape") for text in texts]
    tokens = pc.replace_with_mask(tokens, accented, pa.array(composed, pa.binary()))
    codes = tokens.dictionary_encode().indices.to_numpy()  # these count up in the order of first sight
    return pc.if_else(np.diff(np.maximum.accumulate(codes), prepend=-1) > 0, tokens, None)
