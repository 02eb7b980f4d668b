"""PDFs and TIFFs whose pages are flat greys, so that a test can tell which page it got."""

import io
import zlib

from PIL import Image

from tests.support import ROOT

# Made with pillow-heif: 96x64, red on the left and blue on the right, and marked to be turned clockwise.
HEIC = (ROOT / "tests/data/turned.heic").read_bytes()


def tiff(pages, **options):
    """Each page is a grey level or an image."""
    first, *others = (Image.new("L", (12, 8), page) if isinstance(page, int) else page for page in pages)
    first.save(buffer := io.BytesIO(), "TIFF", save_all=True, append_images=others, **options)
    return buffer.getvalue()


def pdf(pages, trailer=b"", of_each_page=b""):
    """Each page is a grey level, or the commands that draw it."""
    kids = b" ".join(b"%d 0 R" % (3 + 2 * n) for n in range(len(pages)))
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b"<</Type/Pages/Count %d/Kids[%s]>>" % (len(pages), kids)]
    font = b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    for page in pages:
        stream = zlib.compress(b"%f g 0 0 200 300 re f" % (page / 255) if isinstance(page, int) else page)
        own = (len(objects) + 2, font + of_each_page)
        objects.append(b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 300]/Contents %d 0 R%s>>" % own)
        objects.append(b"<</Filter/FlateDecode/Length %d>>\nstream\n%s\nendstream" % (len(stream), stream))
    data, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    ending = b"trailer\n<</Size %d/Root 1 0 R%s>>\nstartxref\n%d\n%%%%EOF\n" % (len(objects) + 1, trailer, len(data))
    return data + table + ending
