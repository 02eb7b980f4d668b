"""`tf.train.Example`, declared in a descriptor pool of our own so that it cannot clash with TensorFlow's."""

import functools
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from ...core.schema import DType

_Field = descriptor_pb2.FieldDescriptorProto


class Values(NamedTuple):
    """One feature of one record, as it is stored."""

    dtype: DType
    items: Any  # a list of bytes, or a flat array of numbers


class MessageTypes(NamedTuple):
    example: Any
    outline: Any  # an Example whose features are left serialized
    feature: Any


@functools.cache
def message_types(packed_floats: bool = True) -> MessageTypes:
    """With `packed_floats`, which is how we write them, a list of floats comes as its bytes: no object for each."""
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")

    def declare(name: str, *fields: tuple[str, Any, bool], within: Any = file.message_type) -> Any:
        """A field is its name, its type and whether it is repeated."""
        message = within.add(name=name)
        for number, (field, kind, repeated) in enumerate(fields, 1):
            typed = {"type": _Field.TYPE_MESSAGE, "type_name": kind} if isinstance(kind, str) else {"type": kind}
            label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
            message.field.add(name=field, number=number, label=label, **typed)
        return message

    declare("Bytes", ("value", _Field.TYPE_BYTES, True))
    declare("Floats", ("packed", _Field.TYPE_BYTES, True) if packed_floats else ("value", _Field.TYPE_FLOAT, True))
    declare("Integers", ("value", _Field.TYPE_INT64, True))
    declare("Feature", ("bytes", ".Bytes", False), ("float32", ".Floats", False), ("int64", ".Integers", False))
    for name, feature_type in (("Example", ".Feature"), ("Outline", _Field.TYPE_BYTES)):
        features = declare(f"{name}Features", ("feature", f".{name}Features.FeatureEntry", True))
        entry = ("key", _Field.TYPE_STRING, False), ("value", feature_type, False)
        declare("FeatureEntry", *entry, within=features.nested_type).options.map_entry = True
        # The second field is what a SequenceExample adds.
        declare(name, ("features", f".{name}Features", False), ("feature_lists", _Field.TYPE_BYTES, False))
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    found = map(pool.FindMessageTypeByName, ("Example", "Outline", "Feature"))
    return MessageTypes(*map(message_factory.GetMessageClass, found))


def items_of(feature: Any, dtype: DType) -> Any:
    """The values in a Feature message. Arrays are writable, as PyTorch wants them."""
    if dtype == "bytes":
        return feature.bytes.value[:]
    if dtype == "int64":
        return np.array(feature.int64.value[:], np.int64)
    floats = feature.float32
    if hasattr(floats, "packed"):
        return np.frombuffer(bytearray().join(floats.packed), "<f4")
    return np.array(floats.value[:], np.float32)


def stored_values(example: Any) -> dict[str, Values]:
    """A feature that has no kind of list is left out."""
    return {
        name: Values(field.name, items_of(feature, field.name))
        for name, feature in sorted(example.features.feature.items())
        for field, _ in feature.ListFields()
    }
