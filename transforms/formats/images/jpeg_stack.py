"""Verifies JPEGs that share a header, as files from one encoder do.

Setting up the decoder takes a third of the time of a small one. So those are stacked into one tall image, each as one
restart interval of it. The decoder then insists that every file holds exactly the blocks of a whole picture.
"""

import functools
import itertools
import struct
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from ...errors import Unusable
from .jpeg import Jpeg, decode_if_flawless
from .miniature import Miniature, cell_side

_STACK_FILES, _STACK_BYTES = 64, 512 << 10
_MOST = 65_500  # rows of an image, and blocks of a restart interval
_BASELINE, _RESTART_INTERVAL, _END = 0xC0, b"\xff\xdd", b"\xff\xd9"
_RESTARTS = [bytes([0xFF, 0xD0 + number]) for number in range(8)]


def check_alike(model: Jpeg, files: Sequence[bytes]) -> Iterator[tuple[slice, np.ndarray | Unusable]]:
    """Runs of the files, each with its miniatures in one array, or with the fault for which a file's `verify` fails.

    All the files start with the model's header, and are upright.
    """
    size = model.width, model.height
    cell = cell_side(size)
    for start in range(0, len(files), _STACK_FILES):
        some = files[start : start + _STACK_FILES]
        if stack := _stack(model, some):
            tall = int.from_bytes(stack[model.frame_at + 5 : model.frame_at + 7])
            pixels = decode_if_flawless(stack, (model.width, tall), cell, model.is_grey)
            if pixels is not None:
                pixels = pixels.reshape(len(some), -1, *pixels.shape[1:])
                yield slice(start, start + len(some)), pixels[:, : -(-model.height // cell)]
                continue
        for place, data in enumerate(some, start):
            yield slice(place, place + 1), _check_alone(model, data, cell)


def _check_alone(model: Jpeg, data: bytes, cell: int) -> np.ndarray | Unusable:
    if not model.has_several_scans:
        pixels = decode_if_flawless(data, (model.width, model.height), cell, model.is_grey)
        if pixels is not None:
            return pixels[None]
    try:
        source = Jpeg(data)
        source.prove()
    except Unusable as problem:
        return problem
    return cast(Miniature, source.miniature()).pixels[None]


def _stack(model: Jpeg, files: Sequence[bytes]) -> bytes | None:
    if len(files) == 1 or sum(map(len, files)) > _STACK_BYTES:
        return None
    header = _tall_header(model.header, model.frame_at, model.scan_at, len(files))
    if header is None or not all(map(bytes.endswith, files, itertools.repeat(_END))):
        return None
    scan = slice(len(model.header), -len(_END))
    *parts, _ = itertools.chain.from_iterable(zip([data[scan] for data in files], itertools.cycle(_RESTARTS)))
    return b"".join([header, *parts, _END])


@functools.lru_cache(maxsize=16)
def _tall_header(header: bytes, frame: int, scan: int, count: int) -> bytes | None:
    """None unless the file is a single baseline scan without restarts of its own."""
    height, width, channels = struct.unpack_from(">HHB", header, frame + 5)
    if (
        header[frame + 1] != _BASELINE
        or header[scan + 4 : scan + 5] != bytes([channels])
        or _RESTART_INTERVAL in header
    ):
        return None
    sampling = header[frame + 11 : frame + 10 + 3 * channels : 3] if channels > 1 else b"\x11"
    across, down = (8 * max([1, *(factors >> shift & 15 for factors in sampling)]) for shift in (4, 0))
    rows = -(-height // down)
    interval, tall = rows * -(-width // across), rows * down * count
    if max(interval, tall) > _MOST:
        return None
    sized = header[: frame + 5] + tall.to_bytes(2) + header[frame + 7 : scan]
    return sized + _RESTART_INTERVAL + struct.pack(">HH", 4, interval) + header[scan:]
