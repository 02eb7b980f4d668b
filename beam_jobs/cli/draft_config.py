"""`shardwright draft-config`: a config for the `tables` job, guessed from a sample of the files."""

import posixpath
import shlex
import sys
import tempfile
from typing import Any

from transforms import storage
from transforms.core.escaping import printable
from transforms.errors import UsageError
from transforms.storage.archives.mounts import Mounts

from ..framework.options import path
from ..runners.local.startup import import_beam
from .flags import Parser

_HEADING = "# Drafted from a sample of each file. Check each type, and delete the fields that you do not need.\n"
_REMARKS_PRINTED = 30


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
    from transforms.kinds.tables.drafting.files import may_be_a_table
    from transforms.kinds.tables.drafting.tables import draft_config

    with tempfile.TemporaryDirectory(prefix="shardwright-archives-") as work, Mounts(work) as mounts:
        place = mounts.resolve(options.input)
        mounts.show_as_folders(place, mounts.find_archives(place, may_be_a_table))
        config, remarks = draft_config(place, options.encoding)
    remarks = [printable(remark) for remark in remarks]
    is_json = bool(options.output and options.output.lower().endswith(".json"))
    shown = remarks if is_json else remarks[:_REMARKS_PRINTED]  # JSON has no comments to hold the rest
    for remark in shown + [f"The config's comments have {len(remarks) - len(shown):,} more."] * (shown != remarks):
        print(remark, file=sys.stderr)
    if not options.output:
        print(_yaml(config, remarks), end="")
        print(f"Save this as config.yaml, then run:\n  {_command('config.yaml', options.input)}", file=sys.stderr)
        return
    storage.write(options.output, storage.json_bytes(config) if is_json else _yaml(config, remarks).encode())
    print(f"Wrote {options.output}. Check it, then run:\n  {_command(options.output, options.input)}")


def _command(config: str, place: str) -> str:
    output = posixpath.splitext(config)[0] + "-dataset"
    return shlex.join(["shardwright", "tables", "--config", config, "--input", place, "--output", output])


def _yaml(config: dict[str, Any], remarks: list[str]) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        def represent_dict(self, mapping: dict[str, Any]) -> yaml.Node:  # type: ignore[override]
            """A field takes one line, and a file's settings one each."""
            is_field = "type" in mapping and ("column" in mapping or "pos" in mapping)
            return self.represent_mapping("tag:yaml.org,2002:map", mapping, flow_style=is_field)

    Dumper.add_representer(dict, Dumper.represent_dict)
    comments = _HEADING + "".join(f"# {remark}\n" for remark in remarks)
    return comments + yaml.dump(config, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=200)
