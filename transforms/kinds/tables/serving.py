"""Exports a tf.Transform `transform_fn` that turns raw cells into the features of the records."""

import functools
import importlib.util
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...errors import UsageError
from ...stages.fit.vocabulary import Vocabulary
from .config import Config, Field
from .features.spec import UserList
from .features.terms import Term
from .rows import item_type, value_type
from .tokens import BETWEEN_WORDS, drops_empty

# In Python these classes cover all of Unicode; in RE2, TensorFlow's engine, only ASCII.
_SPACE = r"\t-\r\x1c-\x1f\x85\p{Z}"
_CLASSES = {"d": r"\p{Nd}", "w": r"\p{L}\p{N}_", "s": _SPACE}
MISSING_INTEGER = -(2**63)  # as an input: the cell is missing. For a float, NaN says so.
_UNKNOWN = b"\xff<unknown>"  # holds the unknown id's place; no UTF-8 token can equal it


def check_exportable(fields: Sequence[Field]) -> None:
    """Fails before any work is done, and without importing TensorFlow."""
    if importlib.util.find_spec("tensorflow_transform") is None:
        raise UsageError("--export-transform needs tf.Transform: in the checkout, run `pip install '.[tf]'`")
    for field in fields:
        if field.regex and value_type(field) == pa.string():
            try:
                pc.match_substring_regex(pa.array([""]), _re2_pattern(field))  # Arrow's engine is RE2 too
            except ValueError as error:
                raise UsageError(
                    f"--export-transform: TensorFlow cannot run the pattern of {field.given_name!r}: {error}"
                ) from error


def export_transform(
    config: Config, vocabularies: Mapping[str, Vocabulary], scales: Mapping[str, Term]
) -> Iterator[tuple[str, bytes]]:
    """The relative path and content of each file of a folder that `tft.TFTransformOutput` loads."""
    import tensorflow as tf
    import tensorflow_transform as tft
    from tensorflow_transform import impl_helper
    from tensorflow_transform.tf_metadata import metadata_io

    from .features.serving import TensorFlow

    fields, joined_on = config.features, {side.key[0]: str(side.joined_on) for side in config.sides}
    read = [field for field in fields if not field.index_of and not field.is_derived]
    specs = {field.name: _input_spec(field) for field in read}
    main = config.written[0]
    items = {one.name: config.field(config.field(one.of).value) for one in main.user_lists}  # how each list is given
    specs |= {name: tf.io.VarLenFeature(_input_spec(field).dtype) for name, field in items.items()}
    with tempfile.TemporaryDirectory() as scratch:
        paths = {name: os.path.join(scratch, f"{name}.tfrecord.gz") for name in vocabularies}
        for name, vocabulary in vocabularies.items():
            # A text file cannot hold a token with a line break, nor an empty one.
            with tf.io.TFRecordWriter(paths[name], "GZIP") as writer:
                for token in vocabulary.array.to_pylist():
                    writer.write(_UNKNOWN if token is None else token.encode())

        def feature(field: Field, values: Any) -> Any:
            if field.name in scales:
                return tf.identity(TensorFlow(lambda _: values, values, _tokenize).run(scales[field.name]))
            vocabulary = vocabularies[field.vocabulary] if field.rule else None
            return _feature(field, values, vocabulary, paths.get(field.vocabulary))

        def user_list(one: UserList, raw: Any) -> Any:
            lists = tf.RaggedTensor.from_sparse(raw)
            lists = lists[:, -one.length :] if one.type == "history" else lists
            return lists.with_values(feature(config.field(one.of), _value(items[one.name], lists.values))).to_sparse()

        def preprocessing_fn(inputs: dict[str, Any]) -> dict[str, Any]:
            values = {field.name: _value(field, inputs[field.name]) for field in read}
            values |= {key: values[name] for key, name in joined_on.items() if key not in values}
            for field in (field for field in fields if field.expr):
                like = values[next(iter(field.expr.columns if field.expr else ()), read[0].name)]
                values[field.name] = TensorFlow(values.__getitem__, like, _tokenize).derive(field)
            features = {field.name: feature(field, values[field.value]) for field in fields}
            features |= {one.name: user_list(one, inputs[one.name]) for one in main.user_lists}
            if main.sample:
                features[main.sample.weight] = tf.ones(tf.shape(inputs[read[0].name])[:1])
            return features

        folder = Path(scratch, "output")
        batched = {
            name: tf.TensorSpec([None, *spec.shape], spec.dtype)
            if isinstance(spec, tf.io.FixedLenFeature)
            else tf.SparseTensorSpec([None, None], spec.dtype)
            for name, spec in specs.items()
        }
        impl_helper.analyze_in_place(preprocessing_fn, False, specs, batched, str(folder))
        metadata_io.write_metadata(tft.DatasetMetadata.from_feature_spec(specs), str(folder / "metadata"))
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                yield path.relative_to(folder).as_posix(), path.read_bytes()


_DTYPES = {pa.int64(): "int64", pa.float32(): "float32", pa.string(): "string"}


def _input_spec(field: Field) -> Any:
    import tensorflow as tf

    dtype = tf.as_dtype(_DTYPES[item_type(field)])
    if field.number_list is None:
        return tf.io.FixedLenFeature([], dtype)
    length = field.number_list.length
    return tf.io.FixedLenFeature([length], dtype) if length else tf.io.VarLenFeature(dtype)


def _value(field: Field, raw: Any) -> Any:
    """Mirrors `rows.parse_rows` in TensorFlow's operations."""
    import tensorflow as tf

    if raw.dtype == tf.string:
        return _clean(field, raw)
    if isinstance(raw, tf.SparseTensor):
        return raw.with_values(_value(field, raw.values))
    if field.missing is None:
        return raw
    is_missing = tf.math.is_nan(raw) if raw.dtype == tf.float32 else raw == MISSING_INTEGER
    return tf.where(is_missing, tf.constant(field.missing, raw.dtype), raw)


def _feature(field: Field, values: Any, vocabulary: Vocabulary | None, path: str | None) -> Any:
    """Mirrors `tokens.to_feature` in TensorFlow's operations."""
    import tensorflow as tf
    import tensorflow_transform as tft

    if not field.rule and not field.buckets:
        return tf.identity(values)
    cells = tf.strings.as_string(values) if field.index_of else values
    tokens = _tokenize(field, cells)
    none = -1 if vocabulary is None else vocabulary.unknown_id
    if vocabulary is None:
        flat = tf.strings.to_hash_bucket_fast(tokens.values, field.buckets)
    elif len(vocabulary):
        flat = tft.apply_vocabulary(tokens.values, path, default_value=none, file_format="tfrecord_gzip")
    else:  # tf.Transform cannot load an empty vocabulary
        flat = tf.fill(tf.shape(tokens.values), tf.constant(none, tf.int64))
    ids = tokens.with_values(flat)
    if vocabulary is not None and field.type == "one_hot_dense":
        hits = tf.math.unsorted_segment_sum(tf.one_hot(flat, len(vocabulary)), ids.value_rowids(), ids.nrows())
        return tf.ensure_shape(tf.minimum(hits, 1.0), [None, len(vocabulary)])
    return ids.to_sparse() if field.is_list else ids.to_tensor(none, shape=[None, 1])[:, 0]


def _clean(field: Field, cells: Any) -> Any:
    import tensorflow as tf

    cells = _strip(field, cells)
    if field.regex:
        cells = _strip(field, tf.strings.regex_replace(cells, _re2_pattern(field), f"\\{field.group + 1}", False))
    return cells if field.missing is None else tf.where(cells == "", field.missing, cells)


def _tokenize(field: Field, cells: Any) -> Any:
    import tensorflow as tf

    if field.tokenizer.lower:  # Arrow maps one letter at a time, and TensorFlow would treat these two by their context
        cells = tf.strings.lower(tf.strings.regex_replace(tf.strings.regex_replace(cells, "İ", "i"), "Σ", "σ"), "utf-8")
    if field.tokenizer.type == "words":
        tokens = tf.strings.split(tf.strings.regex_replace(cells, BETWEEN_WORDS, " "), " ")
    elif field.tokenizer.type == "char_based":
        tokens = tf.strings.unicode_split(cells, "UTF-8")
    elif field.tokenizer.type == "split":
        tokens = _strip(field, tf.strings.split(cells, field.tokenizer.delimiter))
    else:
        tokens = tf.RaggedTensor.from_row_lengths(cells, tf.ones_like(cells, tf.int64))
    if field.tokenizer.trim:
        characters = "".join(rf"\x{{{ord(character):x}}}" for character in field.tokenizer.trim)
        tokens = tf.strings.regex_replace(tokens, f"^[{characters}]+|[{characters}]+$", "")
    if field.tokenizer.renames:
        old, new = map(tf.constant, zip(*field.tokenizer.renames, strict=True))
        hits = tokens.values[:, None] == old
        renamed = tf.gather(new, tf.argmax(tf.cast(hits, tf.int32), 1))
        tokens = tokens.with_values(tf.where(tf.reduce_any(hits, 1), renamed, tokens.values))
    kept = [tokens != token for token in (*field.tokenizer.ignore, *[""] * drops_empty(field))]
    tokens = tf.ragged.boolean_mask(tokens, functools.reduce(tf.logical_and, kept)) if kept else tokens
    return tokens[:, : field.tokenizer.max_length] if field.tokenizer.max_length else tokens


def _strip(field: Field, text: Any) -> Any:
    import tensorflow as tf

    return tf.strings.regex_replace(text, f"^[{_SPACE}]+|[{_SPACE}]+$", "") if field.strip else text


def _re2_pattern(field: Field) -> str:
    """Matches any whole cell, and leaves its groups empty where the field's pattern misses."""
    pattern = field.regex.pattern if field.regex else ""
    if field.group > 8:
        raise ValueError("only the first eight groups can be picked")
    is_ascii = field.regex and field.regex.flags & re.ASCII
    parts, in_class = [], False
    for part in re.findall(r"(?s)\\u[0-9a-fA-F]{4}|\\.|\[\^?\]?|\{,\d+\}|.", pattern):
        escaped = part[1:] if part[0] == "\\" else ""
        if escaped.lower() in _CLASSES and not is_ascii:
            if in_class and escaped.isupper():
                raise ValueError(f"{part} inside [...] means something else there")
            negation, members = "^" * escaped.isupper(), _CLASSES[escaped.lower()]
            part = members if in_class else f"[{negation}{members}]"
        elif escaped in ("b", "B"):
            raise ValueError(f"{part} means something else there")
        elif escaped.startswith("u"):
            part = rf"\x{{{escaped[1:]}}}"
        elif escaped == "Z":
            part = r"\z"
        elif part.startswith("{,") and not in_class:
            part = "{0" + part[1:]
        else:
            in_class = part != "]" and (in_class or part[0] == "[")
        parts.append(part)
    return f"^({''.join(parts)})?(?s:.*)"
