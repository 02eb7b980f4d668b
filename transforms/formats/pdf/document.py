"""The pages of a PDF as grey images, drawn by PDFium."""

import contextlib
import logging
import math
import threading
from collections.abc import Iterator

import numpy as np

from ...core import limits
from ...errors import Unusable
from ..images import jpeg
from ..images.memory import loading_library, require_memory
from ..images.sizing import Size
from ..images.source import Source
from ..images.tones import USUAL, Tones
from .checks import check_ends, check_flate, check_structure, damaged

with loading_library():
    import pypdfium2 as pdfium
    import pypdfium2.raw as raw

_LOCK = threading.Lock()  # PDFium may run on one thread at a time
_OVERSAMPLING = 2  # the usual resize then smooths a PDF's page as it does a scan
_DRAWN_PIXELS = 50_000_000
_DECODER_BYTES = 256 << 20

# A source of system fonts that has none. PDFium then falls back on its own, so every machine draws the same pixels.
_NO_SYSTEM_FONTS = raw.FPDF_SYSFONTINFO(version=1)
raw.FPDF_SetSystemFontInfo(_NO_SYSTEM_FONTS)
logging.getLogger("pypdfium2").setLevel(logging.ERROR)


class DrawnPage(Source):
    def __init__(self, pixels: np.ndarray) -> None:
        self._pixels, self.data = pixels, b""
        self.height, self.width = pixels.shape[:2]

    def reason_to_convert(self) -> str:
        return "pdf"

    def samples(self, reduction: int = 1, tones: Tones = USUAL) -> np.ndarray:
        return self._pixels


def count_pages(data: bytes) -> int:
    """Raises Unusable unless the file is whole, and every page that it lists is there."""
    check_ends(data)
    with _LOCK, _failures(), pdfium.PdfDocument(data) as document:
        if len(document) > limits.PAGES:
            raise Unusable("too_large", f"has more than the limit of {limits.PAGES:,} pages")
        if not raw.FPDF_DocumentHasValidCrossReferenceTable(document):
            raise damaged("its table of objects is wrong; if a viewer shows every page, save it again from there")
        check_structure(data, is_encrypted=raw.FPDF_GetSecurityHandlerRevision(document) != -1)
        for index in range(len(document)):
            document.get_page_size(index)
        return len(document)


def draw_page(data: bytes, number: int, size: Size) -> DrawnPage:
    """As a viewer shows it, in enough pixels to be resized to `size`. Pages count from 1.

    The document is opened anew, so that no page's pixels depend on what PDFium has kept from another.
    """
    with _LOCK, _failures(), pdfium.PdfDocument(data) as document:
        document.init_forms()
        page = document[number - 1]
        _check_images(page)
        width, height = page.get_size()
        if not 0 < width * height < math.inf:
            raise damaged("the page has no size")
        scale = _OVERSAMPLING * max(size[0] / width, size[1] / height)
        scale = min(scale, math.sqrt(_DRAWN_PIXELS / (width * height)))
        return DrawnPage(page.render(scale, rev_byteorder=True).to_numpy()[..., :3].copy())


def _check_images(page: pdfium.PdfPage) -> None:
    """PDFium draws what it can decode of an image, and says nothing of the rest."""
    for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
        first = image.get_filters()[:1]
        if first == ["FlateDecode"]:
            check_flate(bytes(image.get_data()))
        elif first == ["DCTDecode"]:
            try:
                jpeg.Jpeg(bytes(image.get_data())).verify()
            except Unusable as problem:
                if problem.reason in ("corrupt", "truncated"):
                    raise damaged(f"in an image on this page, {problem}") from None


@contextlib.contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unusable("encrypted", "the PDF needs a password; save a copy without one") from None
        require_memory(_DECODER_BYTES)
        raise damaged(str(error).rstrip(".").lower()) from None
