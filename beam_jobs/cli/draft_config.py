"""`shardwright draft-config`: a config for the `tables` job, guessed from the first rows."""

import posixpath
import re
import shlex
import sys
from typing import Any

from transforms import storage
from transforms.errors import UsageError

from ..framework.options import path
from ..runners.local.startup import import_beam
from .flags import Parser

_TABLE_FILE = re.compile(
    r"(?!\.|_|readme|license).*\.(?:(?:csv|tsv|tab|dat|data|txt)(?:\.gz)?|parquet|pq)", re.IGNORECASE
)
_HEADING = "# Drafted from the first rows. Check each type, and delete the fields that you do not need.\n"


def main(arguments: list[str]) -> None:
    parser = Parser(
        "draft-config", "Drafts a config for the tables job. Of several tables, the largest is the main one."
    )
    parser.add_argument("--input", required=True, type=path, metavar="PATH", help="a table's file, or a folder of them")
    parser.add_argument("--output", type=path, metavar="FILE", help="a new .yaml or .json file (default: print YAML)")
    parser.add_argument("--encoding", metavar="NAME", help="the files' text encoding (default utf-8)")
    options = parser.parse_args(arguments)
    if options.output and (storage.stat(options.output) or storage.is_folder(options.output)):
        raise UsageError(f"{options.output} exists already; choose another --output")

    import_beam(runs_locally=True)  # the config's modules import Beam, which is slow and noisy if left to itself
    from transforms.kinds.tables.draft import draft_config

    config, left_out = draft_config(*_table_files(options.input), options.encoding)
    remarks = [f"Left out {name!r}: {why}." for name, why in left_out.items()]
    for remark in remarks:
        print(remark, file=sys.stderr)
    if not options.output:
        print(_yaml(config, remarks), end="")
        print(f"Save this as config.yaml, then run:\n  {_command('config.yaml', options.input)}", file=sys.stderr)
        return
    is_json = options.output.lower().endswith(".json")
    storage.write(options.output, storage.json_bytes(config) if is_json else _yaml(config, remarks).encode())
    print(f"Wrote {options.output}. Check it, then run:\n  {_command(options.output, options.input)}")


def _command(config: str, place: str) -> str:
    output = posixpath.splitext(config)[0] + "-dataset"
    return shlex.join(["shardwright", "tables", "--config", config, "--input", place, "--output", output])


def _table_files(place: str) -> tuple[str, list[str]]:
    """A folder, and the names of the tables in it, largest first."""
    if storage.stat(place):
        return posixpath.dirname(place), [posixpath.basename(place)]
    if not storage.is_folder(place):
        raise UsageError(f"the input {place} does not exist")
    listed = [name for page in storage.store_for(place).list_folder(place) for name in page.files]
    stats = {name: storage.stat(storage.join(place, name)) for name in sorted(listed) if _TABLE_FILE.fullmatch(name)}
    sizes = {name: stat.size for name, stat in stats.items() if stat and stat.size}
    if not sizes:
        raise UsageError(f"{place} has no CSV, TSV or Parquet file; give --input the table's own file")
    return place, sorted(sizes, key=lambda name: -sizes[name])


def _yaml(config: dict[str, Any], remarks: list[str]) -> str:
    import yaml

    comments = _HEADING + "".join(f"# {remark}\n" for remark in remarks)
    return comments + yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
