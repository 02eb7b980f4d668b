"""From serialized records to tensors, by the schema."""

import math
import os
from typing import Any

import tensorflow as tf

from ...core.schema import Feature
from ...errors import UsageError
from ..boxes import BOXES, EDGES, Boxes, stored_features
from .padding import MASK_PAD, PAD_VALUES, is_padded
from .pixels import channels_of, is_picture

Tensors = dict[str, Any]
_BATCHES_AT_ONCE = 8
_TYPES = {"bytes": tf.string, "int64": tf.int64, "float32": tf.float32}


class Parsing:
    """The arguments are those of `load`."""

    def __init__(
        self, features: list[Feature], decode: bool, pad: bool | None, image_size: tuple[int, int] | None
    ) -> None:
        self._features, self._pad, self._image_size = features, pad, image_size
        self._decoded = [f for f in features if decode and not f.shape and f.content in ("image", "mask", "array")]
        if image_size is not None:
            if not isinstance(image_size, tuple | list) or len(image_size) != 2 or min(image_size) < 1:
                raise UsageError(f"image_size must be (height, width), not {image_size}")
            if not any(map(is_picture, self._decoded)):
                raise UsageError("image_size is given, but no image is being decoded")

    def apply(self, chunks: Any, batch_size: int | None, drop_remainder: bool) -> Any:
        """Records are parsed a batch at a time, which is far quicker, unless they must be decoded one by one."""
        singly = any(f.content != "array" or None in (f.decoded_shape or (None,)) for f in self._decoded)
        if not singly and batch_size:
            return _map(chunks.rebatch(batch_size, drop_remainder), self._tensors)
        if not singly and not any(feature.is_ragged for feature in self._features):
            return _map(chunks, self._tensors).unbatch()
        examples = _map(chunks.unbatch(), self._tensors)
        if not batch_size:
            return examples
        varying = {name for name, spec in examples.element_spec.items() if not spec.shape.is_fully_defined()}
        if not varying:
            return examples.batch(batch_size, drop_remainder)
        if self._pad:
            fillers = {name: self._filler(name, spec.dtype) for name, spec in examples.element_spec.items()}
            return examples.padded_batch(batch_size, padding_values=fillers, drop_remainder=drop_remainder)
        return examples.ragged_batch(batch_size, drop_remainder)

    def _tensors(self, records: Any) -> Tensors:
        """For one record, or for a batch."""
        is_batch = records.shape.rank == 1
        specs = {feature.name: self._spec(feature, is_batch) for feature in stored_features(self._features)}
        tensors = (tf.io.parse_example if is_batch else tf.io.parse_single_example)(records, specs)
        for feature in stored_features(self._features):
            value = tensors[feature.name]
            if feature.is_ragged and len(feature.shape) > 1:
                value = _in_rows(feature, value)
            if feature in self._decoded:
                value = self._decode(feature, value)
            elif is_padded(feature, self._pad) and feature.pad_to is not None:
                value = _padded(feature, value, int(is_batch))
            if isinstance(value, tf.Tensor) and is_batch:
                value.set_shape([records.shape[0], *value.shape[1:]])
            tensors[feature.name] = value
        if any(isinstance(feature, Boxes) for feature in self._features):
            tensors[BOXES] = tf.ragged.map_flat_values(tf.stack, [tensors[name] for name in EDGES], axis=-1)
        return {feature.name: tensors[feature.name] for feature in self._features}

    def _spec(self, feature: Feature, is_batch: bool) -> Any:
        dtype = _TYPES[feature.dtype]
        if not feature.is_ragged:
            return tf.io.FixedLenFeature(feature.shape, dtype)
        if is_batch and not is_padded(feature, self._pad):
            return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
        return tf.io.FixedLenSequenceFeature([], dtype, True, PAD_VALUES[feature.dtype])

    def _decode(self, feature: Feature, data: Any) -> Any:
        shape = feature.decoded_shape
        if feature.content == "array":
            value = tf.io.decode_raw(data, tf.as_dtype(feature.decoded_dtype))
            if shape and shape.count(None) < 2:
                value = tf.reshape(value, [-1 if size is None else size for size in (*data.shape, *shape)])
        else:
            dtype = tf.as_dtype(feature.decoded_dtype)
            value = tf.io.decode_image(data, channels_of(feature), dtype, expand_animations=False)
            value.set_shape([*(shape[:2] or (None, None)), channels_of(feature)])
        if self._image_size is None or not is_picture(feature):
            return value
        if feature.content == "mask":
            return tf.image.resize(value, self._image_size, "nearest")
        return tf.cast(tf.round(tf.image.resize(value, self._image_size, antialias=True)), value.dtype)

    def _filler(self, name: str, dtype: Any) -> Any:
        [feature] = (feature for feature in self._features if feature.name == name)
        if feature in self._decoded:
            return tf.constant(MASK_PAD if feature.content == "mask" else 0, dtype)
        return tf.constant(PAD_VALUES[feature.dtype], dtype)


def _map(dataset: Any, function: Any) -> Any:
    """On every core, but never on so many batches at once that they fill the memory."""
    calls = min(os.cpu_count() or 1, _BATCHES_AT_ONCE) if dataset.element_spec.shape.rank else tf.data.AUTOTUNE
    return dataset.map(tf.autograph.experimental.do_not_convert(lambda records: function(records)), calls)


def _padded(feature: Feature, value: Any, axis: int) -> Any:
    """A row that is longer than the schema allows is an error, not cut short."""
    widths = [[0, 0] for _ in value.shape]
    widths[axis][1] = feature.pad_to - tf.shape(value)[axis]
    value = tf.pad(value, widths, constant_values=PAD_VALUES[feature.dtype])
    value.set_shape([None] * axis + [feature.pad_to, *feature.shape[1:]])
    return value


def _in_rows(feature: Feature, flat: Any) -> Any:
    """Gives a flat list, or a batch of them, its inner dimensions."""
    width = max(1, math.prod(size or 0 for size in feature.shape[1:]))
    if isinstance(flat, tf.RaggedTensor):
        return tf.RaggedTensor.from_row_splits(_in_rows(feature, flat.values), flat.row_splits // width, validate=False)
    *batch, length = tf.unstack(tf.shape(flat))
    return tf.reshape(flat, [*batch, length // width, *feature.shape[1:]])
