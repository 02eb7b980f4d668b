"""Zip files, as PKWARE's APPNOTE describes them.

`zipfile` builds an object for each member, which takes seconds for a large directory, and has to in every process.
"""

import bz2
import itertools
import lzma
import os
import stat
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import deflate
import numpy as np
from zlib_ng import zlib_ng

from ...errors import DataError
from ...hashing import hash_bytes, hash_each
from ..compression import DAMAGE
from .members import Allowance, Link, Member, Members, cut_or_damaged

Reader = Callable[[int, int], bytes]  # offset and length -> bytes

_STORED, _DEFLATE, _BZIP2, _LZMA = 0, 8, 12, 14
_OTHER_METHODS = {9: "Deflate64", 93: "Zstandard", 95: "XZ", 98: "PPMd"}
_ENCRYPTED, _UTF8 = 0x1, 0x800
_WINDOWS_SYSTEMS = (0, 6, 10, 11, 14)
_IN_ZIP64 = 0xFFFFFFFF
_END, _END64, _LOCATOR_BYTES = struct.Struct("<4s4H2LH"), struct.Struct("<4sQ2H2L4Q"), 20
_HEADER = struct.Struct("<4s22xHH")  # before each member's data: the signature, and the lengths of name and extras
_ENTRY_LENGTHS = struct.Struct("<4s24x3H")
_ENTRY = np.dtype(
    {
        "names": ["system", "flags", "method", "crc", "packed", "size", "name", "extras", "mode", "offset"],
        "formats": ["u1", "<u2", "<u2", "<u4", "<u4", "<u4", "<u2", "<u2", "<u2", "<u4"],
        "offsets": [5, 8, 10, 16, 20, 24, 28, 30, 40, 42],
        "itemsize": 46,
    }
)
_LONGEST_HEADER = _HEADER.size + 2 * 0xFFFF
_BLOCK_BYTES = 1 << 20
_LINK_BYTES = 4096
_DAMAGE: tuple[Any, ...] = (struct.error, zlib_ng.error, deflate.DeflateError, *DAMAGE)


class Damaged(Exception):
    """A member's bytes are not what the directory says."""


def is_zip(start: bytes) -> bool:
    return start.startswith((b"PK\3\4", b"PK\5\6", b"PK\7\x08"))


def list_zip(path: str, read: Reader, size: int, allowance: Allowance) -> Members:
    try:
        start, length, count, shift = _find_directory(path, read, size)
        allowance.check(0, count)
        directory = read(start, length)
        places = _entry_places(directory)
        if (len(places) - count) % 0x10000:  # some writers let the count wrap around
            raise Damaged("its directory lacks entries")
        windows = np.lib.stride_tricks.sliding_window_view(np.frombuffer(directory + bytes(46), np.uint8), 46)
        entries = windows[places].view(_ENTRY)[:, 0]
        ends = places + 46 + entries["name"]
        spelled = [directory[a:b] for a, b in zip((places + 46).tolist(), ends.tolist(), strict=True)]

        def extras(row: int) -> dict[int, bytes]:
            return dict(_extra_fields(directory[ends[row] : ends[row] + entries["extras"][row]]))

        numbers = np.stack([entries[name].astype(np.uint64) for name in ("size", "packed", "offset")], axis=1)
        for row in np.flatnonzero((numbers == _IN_ZIP64).any(axis=1)).tolist():
            wide = np.flatnonzero(numbers[row] == _IN_ZIP64)
            if field := extras(row).get(1):
                numbers[row, wide] = struct.unpack_from(f"<{len(wide)}Q", field)
        allowance.check(numbers[:, 0].sum(dtype=float), len(places))
        if (numbers[:, 1:] > size).any():
            raise Damaged("a member lies past its end")
        sizes, packed, offsets = numbers.astype(np.int64).T
        lengths = _room(offsets + shift, packed, start)
        hashes = hash_each(spelled).view(np.int64)
        rows = np.stack([offsets + shift, lengths, sizes, entries["method"], packed, entries["crc"], hashes], axis=1)

        names = _names(spelled, entries, extras)
        is_file = [not name.endswith(b"/") for name in names]
        files = np.flatnonzero(is_file)
        names, rows, entries = list(itertools.compress(names, is_file)), rows[files], entries[files]
        _check_readable(path, names, entries)
        links = {}
        for row in np.flatnonzero(entries["mode"] & 0o170000 == stat.S_IFLNK).tolist():
            link = Member(*rows[row].tolist())
            links[row] = Link(unpack(read(*link[:2]), *link[2:]) if link.size <= _LINK_BYTES else b"/", False)
    except (Damaged, struct.error) as error:
        raise cut_or_damaged(path, error) from None
    return Members(names, rows, links)


def unpack(stored: bytes, size: int, method: int, packed: int, crc: int, name_hash: int) -> bytes:
    """A whole member, from its header and data."""
    try:
        start = _data_start(stored, name_hash)
        if method == _STORED:
            data = stored[start : start + packed]
        elif method == _DEFLATE and size:
            data = bytes(deflate.deflate_decompress(stored[start : start + packed], size))
        else:
            data = b"".join(_up_to(size, _expand(method, iter([stored[start : start + packed]]))))
    except _DAMAGE:
        raise Damaged("it cannot be decompressed") from None
    if len(data) != size or zlib_ng.crc32(data) != crc:
        raise Damaged("its CRC is wrong")
    return data


def unpack_in_blocks(read: Reader, member: Member) -> Iterator[bytes]:
    """A member of any size. Its CRC is checked after the last block."""
    size = crc = 0
    try:
        start = member.offset + _data_start(read(member.offset, min(member.length, _LONGEST_HEADER)), member.name_hash)
        end = start + member.packed
        stored = (read(at, min(_BLOCK_BYTES, end - at)) for at in range(start, end, _BLOCK_BYTES))
        for block in _up_to(member.size, _expand(member.method, stored)):
            size, crc = size + len(block), zlib_ng.crc32(block, crc)
            yield block
    except _DAMAGE as error:
        if getattr(error, "errno", None):
            raise
        raise Damaged("it cannot be decompressed") from None
    if (size, crc) != (member.size, member.crc):
        raise Damaged("its CRC is wrong")


def _find_directory(path: str, read: Reader, size: int) -> tuple[int, int, int, int]:
    """Its offset, length and count of entries; and the length of anything that was put before the archive."""
    first = max(0, size - 0xFFFF - _END.size - _LOCATOR_BYTES - _END64.size)
    tail = read(first, size - first)
    if (end := tail.rfind(b"PK\5\6", 0, max(0, len(tail) - _END.size + 4))) < 0:
        raise Damaged("the directory at its end is missing")
    _, disk, _, _, count, length, offset, _ = _END.unpack_from(tail, end)
    if (end64 := end - _LOCATOR_BYTES - _END64.size) >= 0 and tail.startswith(b"PK\6\6", end64):
        end, (*_, disk, _, _, count, length, offset) = end64, _END64.unpack_from(tail, end64)
    if disk:
        raise DataError(f"{path} is one part of a split zip file. Join the parts with `zip -s 0 FILE --out whole.zip`.")
    start = first + end - length
    if start < offset:
        raise Damaged("bytes before its directory are missing")
    return start, length, count, start - offset


def _entry_places(directory: bytes) -> np.ndarray:
    places, at, end, lengths_at = [], 0, len(directory), _ENTRY_LENGTHS.unpack_from
    while at < end:
        signature, name, extras, comment = lengths_at(directory, at)
        if signature != b"PK\1\2":
            break
        places.append(at)
        at += 46 + name + extras + comment
    if at != end:
        raise Damaged("its directory cannot be read")
    return np.array(places, np.int64)


def _extra_fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    while len(data) >= 4:
        kind, length = struct.unpack_from("<HH", data)
        yield kind, data[4 : 4 + length]
        data = data[4 + length :]


def _room(offsets: np.ndarray, packed: np.ndarray, end: int) -> np.ndarray:
    """The bytes from each member's header to the next one's. Only the header itself knows its length."""
    order, room = np.argsort(offsets), np.empty_like(offsets)
    room[order] = np.diff(offsets[order], append=end)
    if (room < packed + _HEADER.size).any():
        raise Damaged("its members overlap")
    return np.minimum(room, packed + _LONGEST_HEADER)


def _names(spelled: list[bytes], entries: np.ndarray, extras: Callable[[int], dict[int, bytes]]) -> list[bytes]:
    """A name from Unix is its bytes, as on the disk. Windows writes code page 437, or else marks a name as UTF-8."""
    from_windows = np.isin(entries["system"], _WINDOWS_SYSTEMS)
    names = list(spelled)
    for row in () if b"".join(names).isascii() else np.flatnonzero(entries["flags"] & _UTF8 == 0).tolist():
        if not (name := names[row]).isascii():
            if (field := extras(row).get(0x7075, b""))[1:5] == struct.pack("<L", zlib_ng.crc32(name)):
                names[row] = field[5:]
            elif from_windows[row] and name.decode(errors="ignore").encode() != name:
                names[row] = name.decode("cp437").encode()
    for row in np.flatnonzero(from_windows).tolist():
        names[row] = names[row].replace(b"\\", b"/")  # as PowerShell's Compress-Archive writes them
    return names


def _check_readable(path: str, names: list[bytes], entries: np.ndarray) -> None:
    advice = "Unpack it yourself, and give the folder as input."
    for row in np.flatnonzero(entries["flags"] & _ENCRYPTED):
        raise DataError(f"{path} is encrypted: {os.fsdecode(names[row])!r} needs a password. {advice}")
    for method in np.setdiff1d(entries["method"], [_STORED, _DEFLATE, _BZIP2, _LZMA]).tolist():
        name = _OTHER_METHODS.get(method, f"method {method}")
        raise DataError(f"{path} is compressed with {name}, which shardwright cannot read. {advice}")


def _data_start(stored: bytes, name_hash: int) -> int:
    signature, name, extras = _HEADER.unpack_from(stored)
    if signature != b"PK\3\4" or hash_bytes(stored[30 : 30 + name]) != name_hash & 0xFFFF_FFFF_FFFF_FFFF:
        raise Damaged("its header differs from the archive's directory")
    return 30 + name + extras


def _expand(method: int, stored: Iterator[bytes]) -> Iterator[bytes]:
    """No block is larger than _BLOCK_BYTES, whatever the data claims."""
    if method == _STORED:
        yield from stored
        return
    codec: Any = zlib_ng.decompressobj(-15) if method == _DEFLATE else bz2.BZ2Decompressor()
    if method == _LZMA:
        first = next(stored, b"")
        bits, window = struct.unpack_from("<4xBL", first)
        settings = {"id": lzma.FILTER_LZMA1, "lc": bits % 9, "lp": bits // 9 % 5, "pb": bits // 45, "dict_size": window}
        codec, stored = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[settings]), itertools.chain([first[9:]], stored)
    for data in stored:
        while not codec.eof and (block := codec.decompress(data, _BLOCK_BYTES)):
            yield block
            data = getattr(codec, "unconsumed_tail", b"")  # bz2 and lzma keep theirs


def _up_to(size: int, blocks: Iterable[bytes]) -> Iterator[bytes]:
    for block in blocks:
        if (size := size - len(block)) < 0:
            raise Damaged("it is larger than the archive's directory says")
        yield block
