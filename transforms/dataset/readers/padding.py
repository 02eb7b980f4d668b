"""Which ragged features the readers pad, and with what."""

from ...core.schema import Feature

PAD_VALUES = {"bytes": b"", "float32": 0.0, "int64": -1}  # 0 is a real id
MASK_PAD = 255  # the usual "ignore" id


def is_padded(feature: Feature, pad: bool | None) -> bool:
    """By default only stacks of rows, such as a page's relatives, are padded; plain lists wait to be asked."""
    if not feature.is_ragged:
        return False
    return feature.pad_to is not None and len(feature.shape) > 1 if pad is None else pad
