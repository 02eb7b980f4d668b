"""Small tables and configs for tests."""

import json

from tests.support import put, read_examples, read_json

# The shape of the config that PaddlePaddle's recommender demo generates.
META_CONFIG = {
    "meta": {
        "movie": {
            "file": {"type": "split", "name": "movies.dat", "delimiter": "::"},
            "fields": [
                {"type": "id", "pos": 0},
                {
                    "name": "title",
                    "pos": 1,
                    "type": {"name": "embedding", "seq_type": "sequence"},
                    "dict": {"type": "char_based"},
                    "regex": {"pattern": r"^(.*)\((\d+)\)$", "group_id": 1, "strip": True},
                },
                {"name": "genres", "pos": 2, "type": "one_hot_dense", "dict": {"type": "split", "delimiter": "|"}},
            ],
        },
        "user": {
            "file": {"type": "split", "name": "users.dat", "delimiter": "::"},
            "fields": [
                {"name": "gender", "pos": 1, "type": "embedding", "dict": {"type": "char_based"}},
                {"type": "id", "pos": 0},
                {"name": "age", "pos": 2, "type": "embedding", "dict": {"type": "whole_content", "sort": "true"}},
                {"name": "likes", "pos": 3, "type": "embedding", "dict": {"type": "split"}},
            ],
        },
    }
}


def put_config(folder, config):
    return put(folder / "config.json", json.dumps(config))


def one_table(fields, file="rows.csv", **more):
    return {"main": "rows", "tables": {"rows": {"file": file, "fields": fields, **more}}}


def vocabulary(output, field):
    return read_json(output, f"vocab/{field}.json")


def decoded(output, split=None):
    """The records, with single values unwrapped, text decoded, and ids turned back into their tokens."""
    schema = {feature["name"]: feature for feature in read_json(output, "manifest.json")["schema"]}
    tokens = {
        name: vocabulary(output, feature["vocabulary"]) for name, feature in schema.items() if "vocabulary" in feature
    }

    def plain(name, values):
        if schema[name]["dtype"] == "bytes":
            values = [value.decode() for value in values]
        elif name in tokens and schema[name]["dtype"] == "float32":
            values = [token for token, value in zip(tokens[name], values, strict=True) if value]
        elif name in tokens:
            values = [tokens[name][value] if value >= 0 else value for value in values]
        return values if schema[name]["shape"] else values[0]

    return [{name: plain(name, values) for name, values in row.items()} for row in read_examples(output, split)]


def by(name, rows):
    return sorted(rows, key=lambda row: row[name])


def k_core(frame, **least):
    """The plain way, in pandas."""
    while True:
        kept = frame
        for name, count in least.items():
            kept = kept[kept.groupby(name)[name].transform("size") >= count]
        if len(kept) == len(frame):
            return frame
        frame = kept
