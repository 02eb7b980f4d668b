"""`shardwright compare`."""

import dataclasses
import json
import sys

from transforms.dataset.compare.changes import SECTIONS, Thresholds
from transforms.errors import DataError, UsageError

from .flags import Parser

_LIMITS = {
    "max_shrink": "how far the number of examples may fall",
    "max_growth": "how far the number of examples may rise; 1 lets it double",
    "max_shift": "how much of a feature's values, or of the classes, may shift",
    "max_missing": "how far a feature's share of missing values may rise",
    "max_relabelled": "how many of the old examples may have another label",
    "max_removed": "how many of the old examples may be gone",
    "max_moved": "how many of the old examples may be in another split",
}


def share(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def main(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    thresholds = Thresholds(**{name: getattr(options, name) for name in _LIMITS})
    if options.read_limit < 1:
        raise UsageError(f"--read-limit must be 1 or more, not {options.read_limit}")

    from transforms import storage
    from transforms.dataset.compare.comparison import compare
    from transforms.dataset.compare.output import as_page, as_text
    from transforms.dataset.compare.profile import Profile

    if options.html and storage.is_folder(options.html):
        raise UsageError(f"--html {options.html} is a folder; give the page's file name")
    if (
        options.html
        and storage.stat(options.html)
        and b": comparison</title>" not in storage.read(options.html, 0, 4096)
    ):
        raise UsageError(f"--html {options.html}: that file is no earlier comparison, so it is not replaced")
    try:
        old, new = (Profile(path, options.read_limit) for path in (options.old, options.new))
        choices = {name: getattr(options, name) for name in ("keys", "label", "ignore", "allow", "strict_ids")}
        comparison = compare(old, new, thresholds, **choices)
        if options.html:
            storage.write(options.html, as_page(comparison))
    except (DataError, OSError) as error:
        raise UsageError(str(error)) from None  # the exit status 1 is kept for a change
    print(json.dumps(comparison.to_json(), indent=2) if options.json else as_text(comparison), flush=True)
    if comparison.failures:
        sys.exit(1)


def _parser() -> Parser:
    parser = Parser("compare", "Shows what changed between two data sets. Exits with 1 if that is past a threshold.")
    add = parser.add_argument
    add("old", metavar="OLD", help="the earlier data set's folder: local, gs:// or s3://")
    add("new", metavar="NEW", help="the later data set's folder")
    add("--json", action="store_true", help="print the result as JSON")
    add("--html", metavar="FILE", help="also write a page with charts")
    for name, default in dataclasses.asdict(Thresholds()).items():
        add(
            f"--{name.replace('_', '-')}",
            type=share,
            default=default,
            metavar="SHARE",
            help=f"{_LIMITS[name]} ({default:g})",
        )
    add("--strict-ids", action="store_true", help="fail if any token of any vocabulary has another id")
    add("--key", dest="keys", action="append", default=[], metavar="FEATURE", help="identifies a row; repeatable")
    add("--label", metavar="FEATURE", help="holds a row's class or target")
    add("--ignore", action="append", default=[], metavar="FEATURE", help="leave this feature out; repeatable")
    add("--allow", action="append", default=[], choices=SECTIONS, help="show these changes, but pass them; repeatable")
    add("--read-limit", type=int, default=500_000, metavar="N", help="the most records to read of a data set (500000)")
    return parser
