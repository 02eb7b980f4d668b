"""`shardwright verify`."""

import json

from transforms.errors import DataError

from .flags import Parser

_SHOWN = 50


def main(arguments: list[str]) -> None:
    parser = Parser("verify", "Checks every CRC, count and checksum against the manifest. Exits with 1 on a fault.")
    parser.add_argument("path", metavar="PATH", help="the data set's folder: local, gs:// or s3://")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    options = parser.parse_args(arguments)

    from transforms.core.escaping import printable
    from transforms.dataset.readers.display import spell_bytes
    from transforms.dataset.readers.stored import StoredDataset
    from transforms.dataset.readers.verify import find_problems

    dataset = StoredDataset(options.path)
    problems = find_problems(dataset)
    examples, size = sum(dataset.counts.values()), sum(size for size, _ in dataset.files.values())
    if options.json:
        totals = {"examples": examples, "splits": dataset.counts, "files": len(dataset.files), "bytes": size}
        print(json.dumps({"ok": not problems, **totals, "problems": [p._asdict() for p in problems]}, indent=2))
    elif not problems:
        print(f"{options.path} is whole: {examples:,} examples, {len(dataset.files):,} files, {spell_bytes(size)}")
    if problems:
        lines = [f"{options.path} does not match its manifest:"]
        lines += [f"  {problem.path} is {problem.kind}: {problem.detail}" for problem in problems[:_SHOWN]]
        if len(problems) > _SHOWN:
            lines.append(f"  and {len(problems) - _SHOWN:,} more; --json lists them all")
        if any(problem.kind in ("missing", "damaged") for problem in problems):
            lines.append("To repair it, run the command that built it again, with --overwrite.")
        raise DataError("\n".join(map(printable, lines)))
