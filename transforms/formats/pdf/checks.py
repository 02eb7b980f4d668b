"""PDFium repairs what it can, and so may show a damaged file as one with fewer pages, or with blank ones."""

import re
from collections.abc import Iterator

from zlib_ng import zlib_ng

from ...core import limits
from ...errors import Unusable

_HEADER_BYTES = 1024  # viewers look this far for the signature
_BLOCK_BYTES = 1 << 20
_DICTIONARY_BYTES = 1 << 20
_MORE_PDF = re.compile(rb"\d\s+\d+\s+obj|xref")
_OBJECT = re.compile(rb"[\s\0]*(?:%[^\r\n]*\s+)*\d+\s+\d+\s*obj")
_IN_USE = re.compile(rb"(\d{10}) \d{5} n")
_STREAM = re.compile(rb"stream(?<!endstream)[ \t]*(?:\r\n|\n|\r)")
_FLATE = re.compile(rb"/Filter\s*\[?\s*/FlateDecode")
_IMAGE = re.compile(rb"/Subtype\s*/Image")
_PAGES = re.compile(rb"/Type\s*/Pages\b")
_NUMBER_BEFORE = re.compile(rb"(\d+)\s+\d+\s*$")
_KIDS, _COUNT = re.compile(rb"/Kids\s*\[([^\]]*)\]"), re.compile(rb"/Count\s+(\d{1,9})\b(?!\s+\d+\s+R)")
_REFERENCE = re.compile(rb"(\d+)\s+\d+\s+R")


def damaged(detail: str) -> Unusable:
    return Unusable("corrupt", f"the PDF is damaged: {detail}")


def check_ends(data: bytes) -> None:
    """An edited PDF has an end mark for each version, so a cut one may still hold a whole, older document."""
    if not data:
        raise Unusable("empty", "the file is empty")
    if b"%PDF-" not in data[:_HEADER_BYTES]:
        raise Unusable("not_an_image", f"no PDF: it starts {data[:16]!r}")
    if (end := data.rfind(b"%%EOF")) < 0 or _MORE_PDF.search(data, end):
        raise Unusable("truncated", "the PDF is cut short")


def check_structure(data: bytes, is_encrypted: bool) -> None:
    """Images are left to the pages that show them, since checking those takes about as long as drawing."""
    outside, view = [], memoryview(data)
    done = 0
    for dictionary, start, end in _streams(data):
        outside.append(view[done:start])
        done = end
        if not is_encrypted and _FLATE.search(dictionary) and not _IMAGE.search(dictionary):
            check_flate(data[start:end])
    text = b"".join([*outside, view[done:]])
    base = data.index(b"%PDF-")
    for offset in map(int, _IN_USE.findall(text)):
        if offset and not _OBJECT.match(data, base + offset):
            raise damaged(f"the object at byte {offset:,} is missing")
    if b"/ObjStm" not in text:  # or else the tree is compressed, and has a checksum
        _check_page_tree(text)


def check_flate(stored: bytes) -> None:
    codec, size = zlib_ng.decompressobj(), 0
    try:
        for start in range(0, len(stored), _BLOCK_BYTES):
            data = stored[start : start + _BLOCK_BYTES]
            while not codec.eof and (block := codec.decompress(data, _BLOCK_BYTES)):
                data, size = codec.unconsumed_tail, size + len(block)
                if size > limits.FILE_BYTES:
                    raise Unusable("too_large", f"a part of the PDF unpacks to more than {limits.FILE_BYTES:,} bytes")
    except zlib_ng.error:  # type: ignore[misc]
        raise damaged("a compressed part fails its check") from None
    if not codec.eof and stored.strip():
        raise damaged("a compressed part is incomplete")


def _streams(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """The dictionary of each stream, and where its bytes start and end."""
    at = 0
    while found := _STREAM.search(data, at):
        first = max(at, found.start() - _DICTIONARY_BYTES)
        dictionary, at = data[max(first, data.rfind(b"obj", first, found.start())) : found.start()], found.end()
        if dictionary.rstrip().endswith(b">>"):
            # An attached PDF has end marks of its own, so the stated length counts where it fits.
            stated = re.search(rb"/Length\s+(\d{1,12})\b(?!\s+\d+\s+R)", dictionary)
            end = at + int(stated[1]) if stated else -1
            if end < 0 or not data[end : end + 16].lstrip().startswith(b"endstream"):
                end = data.find(b"endstream", at)
            if end < 0:
                raise damaged("a stream has no end")
            yield dictionary, at, end
            at = end


def _check_page_tree(text: bytes) -> None:
    """PDFium believes the count that each node states, and never looks at the pages beyond it."""
    counts, kids = {}, {}
    for found in _PAGES.finditer(text):
        start = text.rfind(b"obj", 0, found.start())
        node = text[start : text.find(b"endobj", found.end())]
        number, count = _NUMBER_BEFORE.search(text[max(0, start - 32) : start]), _COUNT.search(node)
        if not (number and count and (listed := _KIDS.search(node))):
            return  # a rare spelling, which only a whole parser could follow
        counts[number[1]], kids[number[1]] = int(count[1]), _REFERENCE.findall(listed[1])
    if any(stated < sum(counts.get(kid, 1) for kid in kids[parent]) for parent, stated in counts.items()):
        raise damaged("it lists more pages than it counts")
