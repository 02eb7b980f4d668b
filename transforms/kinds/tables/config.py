"""What a config says, once it has been checked. docs/tables.md describes the keys."""

import re
from dataclasses import dataclass

from ...stages.fit.vocabulary import VocabularyRule
from .features.spec import Sample, Step, UserList
from .features.terms import Term

INTEGER_TYPES = ("id", "int", "timestamp")
VOCABULARY_TYPES = ("embedding", "one_hot_dense")
NUMBER_TYPES = (*INTEGER_TYPES, "float")
TYPES = (*NUMBER_TYPES, "text", *VOCABULARY_TYPES, "hash")

Column = int | str  # a position or a header name


@dataclass(frozen=True)
class FileSpec:
    """A table's files. None stands for what each file is left to show."""

    names: tuple[str, ...]
    type: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    encoding: str | None = None
    quoted: bool = True
    decimal: str | None = None
    escaped: bool | None = None  # by backslashes
    multiline: bool = False  # a quoted cell may hold lines that look like rows
    splits: tuple[tuple[str, str], ...] | None = None  # pairs of a split and one of the names


@dataclass(frozen=True)
class Tokenizer:
    type: str = "whole_content"
    delimiter: str = ","
    ignore: tuple[str, ...] = ()
    trim: str = ""  # characters to drop from both ends of a token
    renames: tuple[tuple[str, str], ...] = ()  # pairs of a token and the one that it counts as
    lower: bool = False
    max_length: int | None = None  # a cell's later tokens are dropped


@dataclass(frozen=True)
class NumberList:
    """How a cell holds several numbers."""

    length: int | None = None  # None: any
    delimiter: str | None = None  # in text. None: commas or spaces


@dataclass(frozen=True)
class Field:
    name: str  # of the feature, unique in the config
    given_name: str  # as the config spells it
    type: str
    columns: tuple[Column, ...] = ()  # one, or one for each flag
    flags: tuple[str, ...] = ()  # the tokens that columns of 0 and 1 stand for
    regex: re.Pattern[str] | None = None
    group: int = 0
    strip: bool = True
    missing: int | float | str | None = None
    missing_is_reserved: bool = False  # no real cell may have the value of `missing`
    rounds: bool = False  # a float may lose digits before the decimal mark
    currency: str | None = None
    number_list: NumberList | None = None
    allows_unknown: bool = False  # a split may hold nothing but new tokens
    sequence: bool = False
    tokenizer: Tokenizer = Tokenizer()
    rule: VocabularyRule | None = None
    buckets: int = 0
    time_format: str | None = None
    time_unit: str | None = None
    index_of: str | None = None  # the integer field that this one numbers densely, in place of a column
    shared_vocabulary: str | None = None
    states_rule: bool = False  # its `dict` says how to build the vocabulary, for all the fields that share it
    max_size: int | None = None  # of the vocabulary, however often it is extended
    is_derived: bool = False  # it has an `expr` in place of a column
    expr: Term | None = None  # set once all the fields are known
    steps: tuple[Step, ...] = ()  # its `transform`
    fills_mean: bool = False  # then `missing` is NaN until the mean is known

    @property
    def vocabulary(self) -> str:
        """Its name, if the field has a `rule`."""
        return self.shared_vocabulary or self.name

    @property
    def value(self) -> str:
        """The column of parsed rows that the feature is made from."""
        return self.index_of or self.name

    @property
    def is_list(self) -> bool:
        """Whether a cell gives any number of tokens, and not just one."""
        if self.type == "one_hot_dense" or self.tokenizer.type in ("split", "words"):
            return True
        return self.sequence and self.tokenizer.type == "char_based"


@dataclass(frozen=True)
class Table:
    name: str
    files: FileSpec
    fields: tuple[Field, ...]
    key: tuple[str, ...] = ()
    joined_on: str | None = None  # for a side table: the main table's field that holds its key
    is_optional: bool = False  # a left join: a row of the main table is kept if it refers to no row here
    only_used: bool = False  # for a side table: the rows that no example joins are dropped
    where: Term | None = None
    k_core: tuple[tuple[str, int], ...] = ()  # pairs of a field and how many rows each of its values needs
    sample: Sample | None = None
    user_lists: tuple[UserList, ...] = ()

    @property
    def read_fields(self) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if field.index_of is None and not field.is_derived)

    @property
    def features(self) -> tuple[Field, ...]:
        """The fields that reach the records. A side table's key is there already, as the main table's field."""
        repeated = self.key if self.joined_on else ()
        return tuple(field for field in self.fields if field.name not in repeated or field.rule or field.buckets)


@dataclass(frozen=True)
class Config:
    tables: tuple[Table, ...]
    main: str | None = None

    @property
    def sides(self) -> tuple[Table, ...]:
        return tuple(table for table in self.tables if table.joined_on)

    @property
    def written(self) -> tuple[Table, ...]:
        """The tables whose rows become records: the main one, or else all."""
        return tuple(table for table in self.tables if not table.joined_on)

    @property
    def features(self) -> tuple[Field, ...]:
        return tuple(field for table in (*self.written, *self.sides) for field in table.features)

    @property
    def seen_columns(self) -> list[str]:
        """The main table's columns that say who has seen what, if there are negatives to draw."""
        negatives = [one for one in self.written[0].user_lists if one.type == "negatives"]
        joined_by = {field.name: str(side.joined_on) for side in self.sides for field in side.fields}
        names = (name for one in negatives for name in (one.by, self.field(one.of).value))
        return sorted({joined_by.get(name, name) for name in names})

    def field(self, name: str) -> Field:
        return next(field for table in self.tables for field in table.fields if field.name == name)

    def table(self, name: str) -> Table:
        return next(table for table in self.tables if table.name == name)
