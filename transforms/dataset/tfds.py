"""The files that let `tfds.builder_from_directory` open a data set. They are written without TFDS."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from .. import storage
from ..core.schema import Feature, Schema, Shape
from .readers.pixels import channels_of

_MOST_CLASSES = 50_000  # TFDS loads every name on opening; ids with more are plain integers
_FIELDS = {"name": "{DATASET}", "split": "{SPLIT}", "shard": "{SHARD_INDEX}", "shards": "{NUM_SHARDS}"}
_DEFAULT_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


def tfds_files(manifest: dict[str, Any], template: str, vocabularies: Mapping[str, Sequence[Any]]) -> dict[str, bytes]:
    """By name. There are none where TFDS could not read the shards."""
    pattern = _translated(template)
    if manifest["compression"] or pattern is None or not all(split["shards"] for split in manifest["splits"].values()):
        return {}
    files, features = {}, {}
    for feature in Schema.from_json(manifest["schema"]):
        tokens = vocabularies.get(feature.vocabulary or "", ())
        is_class = feature.dtype == "int64" and feature.shape in ((), (None,)) and 0 < len(tokens) <= _MOST_CLASSES
        features[feature.name] = _class_label(feature, len(tokens)) if is_class else _connector(feature)
        if is_class and re.fullmatch(r"[\w ./-]{1,60}", feature.name):
            files[f"{feature.name.replace('/', '.')}.labels.txt"] = "\n".join([*_class_names(tokens), ""]).encode()
    splits = [
        {
            "name": name,
            "numBytes": str(sum(shard["bytes"] for shard in split["shards"])),
            "shardLengths": [str(shard["examples"]) for shard in split["shards"]],
            "filepathTemplate": pattern,
        }
        for name, split in manifest["splits"].items()
    ]
    info = {"name": manifest["name"], "version": "1.0.0", "fileFormat": "tfrecord", "splits": splits}
    whole = _feature("features_dict.FeaturesDict", featuresDict={"features": features})
    return files | {"dataset_info.json": storage.json_bytes(info), "features.json": storage.json_bytes(whole)}


def _translated(template: str) -> str | None:
    """Our file template in TFDS's words, which have no format such as `{shard:03}`."""
    if re.search(r"[{}]", re.sub(r"\{\w+\}", "", template)):
        return None
    pattern = template.format(**_FIELDS)
    return _DEFAULT_TEMPLATE if pattern == "{DATASET}-{SPLIT}.tfrecord-{SHARD_INDEX}-of-{NUM_SHARDS}" else pattern


def _connector(feature: Feature) -> dict[str, Any]:
    if not feature.shape:
        if feature.content in ("image", "mask"):
            shape = (*(feature.decoded_shape[:2] or (None, None)), channels_of(feature))
            return _feature("image_feature.Image", image={"shape": _shape(shape), "dtype": feature.decoded_dtype})
        if feature.content == "text":
            return _feature("text_feature.Text", text={})
        if feature.content == "array" and feature.decoded_shape.count(None) < 2:
            return _tensor(feature.decoded_shape or (None,), feature.decoded_dtype, "bytes")
    return _tensor(feature.shape, feature.dtype.replace("bytes", "string"), "none")


def _class_label(feature: Feature, classes: int) -> dict[str, Any]:
    label = _feature("class_label_feature.ClassLabel", classLabel={"numClasses": str(classes)})
    listed = _feature("sequence_feature.Sequence", sequence={"feature": label, "length": "-1"})
    return listed if feature.shape else label


def _class_names(tokens: Sequence[Any]) -> list[str]:
    """TFDS strips each line and skips empty ones, which would shift ids. Such names are written as JSON strings."""
    names: dict[str, None] = {}
    for number, token in enumerate(tokens):
        name = "<unknown>" if token is None else str(token)
        if not name or name != name.strip() or not name.isprintable():
            name = json.dumps(name)
        while name in names:
            name += f" ({number})"
        names[name] = None
    return list(names)


def _tensor(shape: Shape, dtype: str, encoding: str) -> dict[str, Any]:
    return _feature("tensor_feature.Tensor", tensor={"shape": _shape(shape), "dtype": dtype, "encoding": encoding})


def _shape(shape: Shape) -> dict[str, Any]:
    return {"dimensions": [str(-1 if size is None else size) for size in shape]}


def _feature(kind: str, **content: Any) -> dict[str, Any]:
    return {"pythonClassName": f"tensorflow_datasets.core.features.{kind}", **content}
