"""The classes of a segmentation data set, and what the options say about the pixels of its masks."""

import dataclasses
import functools
import re
from collections.abc import Sequence

from ...errors import UsageError
from ...formats.delimited.dialect import name_key
from .class_file import MAX_CLASSES, Colour, read_class_file
from .options import MaskOptions

IGNORE = 255  # by custom, the value of pixels that have no class

_BLACK, _WHITE = 0x000000, 0xFFFFFF
_NO_OPTIONS = MaskOptions()


@dataclasses.dataclass(frozen=True)
class Classes:
    """A class's id is its position. With no names, masks hold the ids themselves."""

    names: tuple[str, ...] = ()
    colours: tuple[Colour, ...] = ()  # each class's colour in a colour mask, if known
    values: tuple[int, ...] = ()  # each class's value in a grey or indexed mask
    void: int = IGNORE  # the id of pixels that have no class: one of the classes, or a number beyond them
    void_value: int | None = None  # the pixel value that the user has called void
    accepts_unknown: bool = False  # the user has said that pixels of no class are void
    are_ids: bool = False  # the user has said that the masks' values are ids, however they look
    threshold: int | None = None  # cuts every mask in two at this brightness
    white: int | None = None  # the id that the user has given to white, in black-and-white masks

    @functools.cached_property
    def id_by_colour(self) -> dict[int, int]:
        """Keyed by 0xRRGGBB."""
        void = {} if self.void_value is None else {self.void_value * 0x010101: self.void}
        return void | {red << 16 | green << 8 | blue: id_ for id_, (red, green, blue) in enumerate(self.colours)}

    @functools.cached_property
    def id_by_value(self) -> dict[int, int]:
        if not self.names:
            return {value: value for value in range(MAX_CLASSES)}
        unlisted = [value for value in (self.void_value, IGNORE) if value is not None]
        ignored = {value: self.void for value in unlisted if (value, value, value) not in self.colours}
        return ignored | {value: id_ for id_, value in enumerate(self.values)}

    @property
    def counts_up(self) -> bool:
        """Whether the values are 0, 1, 2... or 1, 2, 3..., as a palette's indices are."""
        return max(self.values) <= len(self.values)

    @property
    def is_255_void_by_custom(self) -> bool:
        is_listed = IGNORE in self.values or _WHITE in self.id_by_colour
        return self.void_value != IGNORE and not is_listed and (bool(self.names) or self.void == IGNORE)

    @property
    def background(self) -> int:
        """The id of black, which fills an empty mask."""
        return self.id_by_colour.get(_BLACK, self.id_by_value.get(0, self.void))

    @functools.cached_property
    def black_and_white(self) -> tuple[int, int] | None:
        """The ids of black and of white, if the masks may be of one object on black."""
        if self.white is not None:
            return self.background, self.white
        if self.are_ids or len(self.names) > 2 or (0 not in self.id_by_value and _BLACK not in self.id_by_colour):
            return None
        if _WHITE in self.id_by_colour or IGNORE in self.values:
            return self.background, self.id_by_colour.get(_WHITE, self.id_by_value.get(IGNORE, self.void))
        white = self.id_by_value.get(1)
        return None if white in (None, self.void, self.background) else (self.background, self.id_by_value[1])


def read_classes(path: str | None, options: MaskOptions = _NO_OPTIONS, encoding: str = "utf-8") -> Classes:
    """From a class file, if there is one, and the options."""
    names, colours, values = read_class_file(path, encoding) if path else ((), (), ())
    if isinstance(options.values, tuple):
        if names and len(names) != len(options.values):
            raise UsageError(f"--mask-values has {len(options.values)} values, but {path} lists {len(names)} classes")
        names, colours, values = names or tuple(map(str, options.values)), (), options.values
    void, void_value = _void(names, values, options.void)
    classes = Classes(
        names,
        colours,
        values,
        void,
        void_value,
        accepts_unknown=options.void is not None and void_value in (None, void),
        are_ids=options.values == "ids",
        threshold=options.threshold,
        white=None if options.white_class is None else _white(names, options.white_class),
    )
    if options.threshold and not classes.black_and_white:
        raise UsageError("--mask-threshold gives two classes; say with --white-class which is the bright one")
    return classes


def _void(names: Sequence[str], values: Sequence[int], void: str | None) -> tuple[int, int | None]:
    """Its id, and its pixel value if `void` is a number. By default it is the class named Void, or else 255."""
    wanted = void or "Void"
    if (named := _position(names, wanted)) is not None:
        return named, None
    if void is None and len(names) <= IGNORE:
        return IGNORE, None
    if re.fullmatch(r"\d{1,3}", wanted) and (value := int(wanted)) < MAX_CLASSES:
        if value in values:
            return values.index(value), value
        if len(names) <= IGNORE:
            return (value if value >= len(names) else IGNORE), value  # lower ids belong to the classes
    raise UsageError(f"--void is a class's name or a number from 0 to 255, not {wanted!r}. {_known(names)}")


def _white(names: Sequence[str], wanted: str) -> int:
    if (named := _position(names, wanted)) is not None:
        return named
    if re.fullmatch(r"\d{1,3}", wanted) and int(wanted) < (len(names) or IGNORE):
        return int(wanted)
    raise UsageError(f"--white-class is a class's name or id, not {wanted!r}. {_known(names)}")


def _position(names: Sequence[str], wanted: str) -> int | None:
    for key in (str, name_key):
        if key(wanted) in (keys := [key(name) for name in names]):
            return keys.index(key(wanted))
    return None


def _known(names: Sequence[str]) -> str:
    return f"The classes are {', '.join(names)}." if names else "There is no class file."
