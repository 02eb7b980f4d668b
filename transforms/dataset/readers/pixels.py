"""Decodes a record's images, masks and raw arrays without TensorFlow."""

import numpy as np

from ...core.schema import Feature


def raw_array(feature: Feature, data: bytes) -> np.ndarray:
    """A read-only view. It stays flat if more than one of its sizes varies."""
    flat, shape = np.frombuffer(data, np.dtype(feature.decoded_dtype).newbyteorder("<")), feature.decoded_shape
    return flat.reshape([-1 if size is None else size for size in shape]) if shape and shape.count(None) < 2 else flat


def channels_of(feature: Feature) -> int:
    stated = feature.decoded_shape[2] if len(feature.decoded_shape) == 3 else None
    return stated or (1 if feature.content == "mask" else 3)


def decode_image(feature: Feature, data: bytes) -> np.ndarray:
    """(height, width, channels), for an image or a mask. Raises Unusable."""
    from ...formats.images.pixels import to_grey
    from ...formats.images.prepare import open_image
    from ...formats.images.tones import Tones

    pixels = open_image(data).decode(1, Tones("keep" if feature.decoded_dtype == "uint16" else 16, "white"))
    if channels_of(feature) == 1:
        pixels = to_grey(pixels)[..., None]
    elif pixels.ndim == 2:
        pixels = np.stack([pixels] * 3, axis=-1)
    return np.require(pixels, requirements=("C", "W"))


def is_picture(feature: Feature) -> bool:
    """Whether its values can be looked at."""
    if feature.content != "array":
        return feature.content in ("image", "mask")
    shape = feature.decoded_shape
    return feature.decoded_dtype == "uint8" and len(shape) == 3 and shape[2] in (1, 3) and shape.count(None) < 2


def array_pixels(feature: Feature, data: bytes) -> np.ndarray:
    """A raw picture as the imaging package has them: a grey one has no third axis."""
    pixels = raw_array(feature, data)
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels
