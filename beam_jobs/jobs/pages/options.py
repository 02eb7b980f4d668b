"""The options of the `pages` job."""

import dataclasses
import re

from transforms.errors import UsageError
from transforms.formats.images.sizing import MODES, Mode, parse_size

from ...framework.image_options import ToneOptions
from ...framework.options import one_of, option, regex, whole_number

_DOC_DOT_NUMBER = r"^(?P<document>.+)\.(?P<page>\d+)\.\w+$"


def _page_regex(text: str) -> str:
    if not {"document", "page"} & re.compile(regex(text)).groupindex.keys():
        raise ValueError(f"it needs a group named page or document, as in {_DOC_DOT_NUMBER}")
    return text


def _cap(text: str) -> int | str:
    if text.lower() in ("off", "auto"):
        return text.lower()
    if not text.isdecimal():
        raise ValueError("expected a number, auto or off")
    return whole_number(0)(text)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PagesOptions(ToneOptions):
    """Turns PDFs, TIFFs and scans named DOC.NNN.png into grey pages, with label 0 for a first page, or else 1."""

    page_regex: str = option(
        _DOC_DOT_NUMBER, "REGEX", "finds the groups named 'document' and 'page' in a file's name", _page_regex
    )
    first_page: int = option(1, "N", "the number of a document's first page (default 1)", whole_number(0))
    max_other_pages: int | str = option(
        "auto", "N|off", "keep a seeded sample of the other pages (default: as many as there are first pages)", _cap
    )
    resize: tuple[int, int] = option((280, 280), "WxH", "the stored size (default 280x280)", parse_size)
    resize_mode: Mode = option("stretch", "|".join(MODES), "how to fit that size (default stretch)", one_of(*MODES))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bits == "keep":
            raise UsageError("pages stores 8 bits a pixel; give --bits the number of bits in use, such as 12")
        if self.group_by == "document":
            object.__setattr__(self, "group_by", None)
        if self.group_by == "label":
            raise UsageError("--group-by label would part each document's first page from its others")
