"""The one description of a record, which drives the writer, the readers, the manifest and the TFDS files."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, Literal, get_args

from ..errors import UsageError

DType = Literal["bytes", "int64", "float32"]
Content = Literal["plain", "text", "image", "mask", "array"]
Shape = tuple[int | None, ...]


@dataclasses.dataclass(frozen=True)
class Feature:
    """One feature of a `tf.train.Example`.

    shape          How the stored values are arranged: () for one. The first size may be None, for any number.
    content        What a bytes value holds: UTF-8 text, an encoded image, a PNG of class ids or a raw array.
    decoded_shape  The shape of an image, mask or array once it is decoded. None stands for a size that varies.
    decoded_dtype  The NumPy type of its elements. Raw arrays are little-endian.
    vocabulary     The FIELD of the vocab/FIELD.json that names the ids, or the places of a multi-hot row.
    pad_to         The most that a varying first size can be. Readers can pad to it.
    """

    name: str
    dtype: DType
    shape: Shape = ()
    content: Content = "plain"
    decoded_shape: Shape = ()
    decoded_dtype: str = "uint8"
    vocabulary: str | None = None
    pad_to: int | None = None

    def __post_init__(self) -> None:
        for field, allowed in (("dtype", get_args(DType)), ("content", get_args(Content))):
            if getattr(self, field) not in allowed:
                raise UsageError(f"feature {self.name}: {field} must be one of {allowed}, not {getattr(self, field)!r}")
        if self.content != "plain" and self.dtype != "bytes":
            raise UsageError(f"feature {self.name}: {self.content} content needs dtype bytes, not {self.dtype}")
        if None in self.shape[1:]:
            raise UsageError(f"feature {self.name}: only the first size may be None, not as in {self.shape}")
        object.__setattr__(self, "shape", tuple(self.shape))
        object.__setattr__(self, "decoded_shape", tuple(self.decoded_shape))

    @property
    def is_ragged(self) -> bool:
        return self.shape[:1] == (None,)

    def to_json(self) -> dict[str, Any]:
        stated = {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if getattr(self, f.name) != f.default}
        return {"name": self.name, "dtype": self.dtype, "shape": self.shape} | stated


class Schema:
    """Features by name, in the order in which they are written."""

    def __init__(self, features: Iterable[Feature]) -> None:
        self._features: dict[str, Feature] = {}
        for feature in features:
            if self._features.setdefault(feature.name, feature) is not feature:
                raise UsageError(f"two features are named {feature.name}")

    def __iter__(self) -> Iterator[Feature]:
        return iter(self._features.values())

    def __getitem__(self, name: str) -> Feature:
        return self._features[name]

    def __contains__(self, name: object) -> bool:
        return name in self._features

    def __len__(self) -> int:
        return len(self._features)

    def __repr__(self) -> str:
        return f"Schema({list(self)})"

    def to_json(self) -> list[dict[str, Any]]:
        return [feature.to_json() for feature in self]

    @classmethod
    def from_json(cls, features: list[dict[str, Any]]) -> "Schema":
        """Passes over fields that a later release has added."""
        known = {field.name for field in dataclasses.fields(Feature)}
        return cls(Feature(**{key: value for key, value in feature.items() if key in known}) for feature in features)
