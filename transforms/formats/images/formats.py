"""Which files are images, and of what format."""

import re

from ... import storage

# Formats that we cannot read are here too, so that they become rejects instead of being passed over.
IMAGE_SUFFIXES = frozenset(
    """
    jpg jpeg jpe jfif jif pjpeg mpo png apng gif bmp dib tif tiff webp avif heic heif hif jxl jxr jp2 j2k jpf jpx
    pbm pgm ppm pnm pam pfm tga pcx ico psd qoi dds exr hdr svg eps wmf emf xcf dcm dng cr2 cr3 crw nef nrw arw orf
    rw2 raf pef srw
    """.split()  # noqa: SIM905
)
_OTHER_SUFFIXES = frozenset(
    """
    txt md rst csv tsv json jsonl xml yaml yml toml ini cfg log html htm pdf doc docx xls xlsx py ipynb sh db npy
    npz mat pkl h5 pt parquet tfrecord tfrecords zip tar gz tgz bz2 xz 7z rar mp3 wav mp4 mov avi mkv
    """.split()  # noqa: SIM905
)

_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "RAW": rb"II\*\0.{4}CR|.{4}ftypcrx |FUJIFILMCCD|IIRO|IIU\0",  # before TIFF, which it may extend
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "WEBP": rb"RIFF.{4}WEBP",
    "AVIF": rb".{4}ftyp(?:avi[fs]|m[is]f1.{4,16}avif)",
    "HEIC": rb".{4}ftyp(?:hei[cxms]|hev[cx]|m[is]f1)",
    "JPEG2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "JXL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "PPM": rb"P[1-6]\s+[#\d]",
    "PSD": rb"8BPS\0",
    "QOI": rb"qoif",
    "EXR": rb"v/1\x01",
}
_SIGNATURE = re.compile(b"|".join(b"(?P<%s>%s)" % (k.encode(), v) for k, v in _SIGNATURES.items()), re.DOTALL)
_SIGNATURE_BYTES = 32


def format_of(data: bytes) -> str | None:
    """The format that a file's first bytes announce, such as "JPEG"."""
    match = _SIGNATURE.match(data)
    return match.lastgroup if match else None


def is_image(path: str) -> bool:
    """Whether a file is meant to be an image. Only one with an unknown suffix, or none, is opened."""
    suffix = path.rpartition(".")[2].lower()
    if suffix in IMAGE_SUFFIXES:
        return True
    if suffix in _OTHER_SUFFIXES:
        return False
    try:
        # Opening a named pipe would block, and `stat` knows only regular files.
        return storage.stat(path) is not None and format_of(storage.read(path, 0, _SIGNATURE_BYTES)) is not None
    except PermissionError:
        return True  # it may be one, so let it be reported
