"""The options of the `webpages` job."""

import codecs
import dataclasses

from transforms.errors import UsageError

from ...framework.options import FileOptions, names_or_file, option, path, regex, whole_number


@dataclasses.dataclass(frozen=True, kw_only=True)
class WebpagesOptions(FileOptions):
    """Turns CATEGORY/*.json files of web pages and their relatives into TFRecords of word vectors."""

    group_by: str | None = option(
        None, "KEY", "keep a group in one split: 'host', 'site', or a regular expression on the file's name", regex
    )
    encoding: str = option("utf-8", "NAME", "the text encoding of the pages, the directory and lists (default utf-8)")
    vectors: str = option("", "FILE", "word vectors as GloVe or word2vec text (required)", path, role="file")
    directory: str | None = option(
        None, "FILE.json", "the known pages of each category (default: the input's own)", path, role="file"
    )
    categories: str | None = option(
        None, "A,B,...|FILE", "fix the labels: names in order, or a file with one a line", names_or_file, role="file"
    )
    html_len: int = option(256, "N", "tokens to keep of each page (default 256)", whole_number(1))
    max_relatives: int = option(20, "N", "relatives to keep of each kind (default 20)", whole_number(0))
    salvage: bool = option(False, None, "go on past a cut or damaged file, and count its lost pages as one reject")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.vectors:
            raise UsageError("--vectors is required: a text file of word vectors, such as glove.6B.50d.txt")
        try:
            b"\0\0\0\0".decode(codecs.lookup(self.encoding).name)
        except (LookupError, UnicodeError):
            raise UsageError(f"--encoding: {self.encoding!r} is not a known text encoding") from None
