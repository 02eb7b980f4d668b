"""Reads what YOLO keeps beside its labels: a YAML file, or a list of class names."""

import posixpath
import re
import unicodedata
from typing import Any, NamedTuple

from ... import storage
from ...errors import DataError
from ...formats.delimited.dialect import check_small, decode
from ..labels.name_list import read_names
from .classes import Classes

CONFIG_FILE = re.compile(r".*\.(?:ya?ml|names|labels)|(?:classes|labels)\.txt", re.IGNORECASE)


class YoloConfig(NamedTuple):
    classes: dict[str, Classes]  # by the file that lists them
    split_paths: dict[str, list[str]]  # folders or lists of images
    has_keypoints: bool = False


def read_yolo_config(paths: list[str], encoding: str) -> YoloConfig:
    """From those of the files that are one. Lists of names count only where no YAML file gives any."""
    configs = {path: _load(path, encoding) for path in paths if path.lower().endswith((".yaml", ".yml"))}
    configs = {path: config for path, config in configs.items() if isinstance(config, dict) and "names" in config}
    if not configs:
        lists = (path for path in paths if not path.lower().endswith((".yaml", ".yml")))
        return YoloConfig({path: _classes(names, path) for path in lists if (names := read_names(path, encoding))}, {})
    splits = [
        {
            split: [value] if isinstance(value, str) else list(map(str, value))
            for key, split in (("train", "train"), ("val", "val"), ("valid", "val"), ("test", "test"))
            if (value := config.get(key))
        }
        for config in configs.values()
    ]
    return YoloConfig(
        {path: _classes(_names(config["names"], path, encoding), path) for path, config in configs.items()},
        splits[0] if all(own == splits[0] for own in splits) else {},
        any("kpt_shape" in config for config in configs.values()),
    )


def _load(path: str, encoding: str) -> Any:
    import yaml

    check_small(path)
    text = decode(storage.read(path), encoding, path)
    if not re.search(r"(?m)^\W*names\W*:", text):
        return None
    try:
        return yaml.load(text, yaml.BaseLoader)  # every value stays text, so that the class `no` is not False
    except (yaml.YAMLError, RecursionError) as error:
        raise DataError(f"{path} is not valid YAML: {error}") from error


def _names(value: Any, path: str, encoding: str) -> Any:
    """YOLOv3's configs name a file."""
    beside = storage.join(posixpath.dirname(path), posixpath.basename(value)) if isinstance(value, str) else None
    return read_names(beside, encoding) if beside and storage.stat(beside) else value


def _classes(names: Any, path: str) -> Classes:
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names) if isinstance(names, list) else ())
    if not pairs or not all(re.fullmatch(r"[0-9]{1,9}", str(id_)) and isinstance(name, str) for id_, name in pairs):
        raise DataError(f"{path}: `names` must be a list of classes, or give a name for each number")
    classes: dict[str, int] = {}
    for id_, name in pairs:  # a label map needs each name once
        name = unicodedata.normalize("NFC", name)
        classes[f"{name} ({id_})" if name in classes else name] = int(id_)
    return {id_: name for name, id_ in classes.items()}
