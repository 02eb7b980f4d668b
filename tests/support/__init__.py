"""Helpers for tests: small inputs, the command line, and reading a data set back without our own readers."""

import gzip
import io
import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from transforms.formats.images.prepare import open_image, prepare_source

ROOT = Path(__file__).resolve().parents[2]


def require(present, what):
    """A missing prerequisite skips a test on a laptop, and fails it in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return present


def command(*arguments):
    return [sys.executable, "-m", "beam_jobs", *map(str, arguments)]


def cli(*arguments, **more):
    """Runs the command line in a process of its own."""
    options = {"capture_output": True, "text": True, "errors": "backslashreplace", "cwd": ROOT, "timeout": 600} | more
    return subprocess.run(command(*arguments), check=False, **options)


def run_job(job, **options):
    """`beam_jobs.run` without its child process: quicker, and it sees what a test has patched."""
    from beam_jobs.api.caller import plain
    from beam_jobs.api.child import run_in_process

    return run_in_process(job, plain(options))


def image_bytes(seed, size=(12, 8), kind="PNG"):
    pixels = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind)
    return buffer.getvalue()


def prepare_image(data, resize=None, verify=True):
    return prepare_source(open_image(data), resize, verify)


def put(path, data):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def put_images(folder, names):
    """Each name gets an image of its own."""
    for name in names:
        seed = list(os.fsencode(name))
        put(Path(folder) / name, image_bytes(seed, kind="JPEG" if name.lower().endswith(".jpg") else "PNG"))
    return Path(folder)


def put_mask(path, seed, colours=None, size=(12, 8)):
    """Gives the mask's ids. Without colours, the file holds the ids 0 to 2 themselves."""
    ids = np.random.default_rng(seed).integers(0, len(colours) if colours else 3, size[::-1], np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(np.array(colours, np.uint8)[ids] if colours else ids).save(buffer, "PNG")
    put(path, buffer.getvalue())
    return ids


def read_json(folder, name):
    return json.loads((Path(folder) / name).read_bytes())


def read_rejects(folder, name="rejects.jsonl"):
    return [json.loads(line) for line in (Path(folder) / name).read_bytes().splitlines()]


def shard_paths(folder, split=None):
    splits = read_json(folder, "manifest.json")["splits"]
    return [Path(folder) / s["path"] for name in splits if split in (None, name) for s in splits[name]["shards"]]


def shard_bytes(folder):
    return [path.read_bytes() for path in shard_paths(folder)]


def snapshot(folder):
    """Every file's bytes, but for the facts of one run."""
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != "run.json")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def read_examples(folder, split=None):
    """Each record as {feature: list of values}, parsed by TensorFlow's own message class."""
    from tensorflow.core.example import example_pb2

    examples = []
    for path in shard_paths(folder, split):
        data = path.read_bytes()
        stream = io.BytesIO(gzip.decompress(data) if read_json(folder, "manifest.json")["compression"] else data)
        while header := stream.read(12):
            features = example_pb2.Example.FromString(stream.read(struct.unpack_from("<Q", header)[0])).features.feature
            examples.append({name: list(getattr(f, f.WhichOneof("kind")).value) for name, f in features.items()})
            stream.read(4)
    return examples


def keys_by_split(folder):
    splits = read_json(folder, "manifest.json")["splits"]
    return {name: {os.fsdecode(e["key"][0]) for e in read_examples(folder, name)} for name in splits}


def cached(name):
    """Something that .ci/cluster-setup installs."""
    path = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "shardwright", name)
    require(path.exists(), f"{path}: run .ci/cluster-setup")
    return path
