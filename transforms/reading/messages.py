"""`tf.train.Example`, declared in a descriptor pool of our own so that it cannot clash with TensorFlow's."""

import functools
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from ..schema import DType

_Field = descriptor_pb2.FieldDescriptorProto


class Values(NamedTuple):
    """One feature of one record, as it is stored."""

    dtype: DType
    items: Any  # a list of bytes, or a flat array of numbers


@functools.cache
def example_type(packed_floats: bool = True) -> Any:
    """With `packed_floats`, which is how we write them, a list of floats comes as its bytes: no object for each."""
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")

    def declare(name: str, *fields: tuple[str, Any, bool], within: Any = file.message_type) -> Any:
        message = within.add(name=name)
        for number, (field, kind, repeated) in enumerate(fields, 1):
            typed = {"type": _Field.TYPE_MESSAGE, "type_name": kind} if isinstance(kind, str) else {"type": kind}
            label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
            message.field.add(name=field, number=number, label=label, **typed)
        return message

    declare("Bytes", ("value", _Field.TYPE_BYTES, True))
    declare("Floats", ("value", _Field.TYPE_BYTES, False) if packed_floats else ("value", _Field.TYPE_FLOAT, True))
    declare("Integers", ("value", _Field.TYPE_INT64, True))
    declare("Feature", ("bytes", ".Bytes", False), ("float32", ".Floats", False), ("int64", ".Integers", False))
    features = declare("Features", ("feature", ".Features.FeatureEntry", True))
    entry = ("key", _Field.TYPE_STRING, False), ("value", ".Feature", False)
    declare("FeatureEntry", *entry, within=features.nested_type).options.map_entry = True
    # The second field is what a SequenceExample adds.
    declare("Example", ("features", ".Features", False), ("feature_lists", _Field.TYPE_BYTES, False))
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def stored_values(example: Any) -> dict[str, Values]:
    """A feature that has no kind of list is left out."""
    found = {}
    for name, feature in sorted(example.features.feature.items()):
        for field, values in feature.ListFields():
            if isinstance(values.value, bytes):
                items: Any = np.frombuffer(values.value, "<f4")
            else:
                items = values.value[:] if field.name == "bytes" else np.array(values.value[:], field.name)
            found[name] = Values(field.name, items)
    return found
