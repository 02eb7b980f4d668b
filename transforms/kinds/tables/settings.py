"""What a table job's options say, checked against the config before any work is done."""

from dataclasses import dataclass

import pyarrow as pa

from ...columns import GROUP, ID, STRATUM, TIE, TIME
from ...core.split_spec import TRAIN, SplitSpec
from ...errors import UsageError
from ...formats.delimited.dialect import name_key
from ...stages.fit.vocabulary import has_vocabulary
from .config import INTEGER_TYPES, Config, Field
from .config_node import suggest
from .features.scaling import is_fitted, read_fitted
from .rows import value_type
from .serving import check_exportable
from .table_set import TableSet


@dataclass(frozen=True)
class TableSettings:
    """Each has the name and the meaning of an option of `tables`."""

    split: SplitSpec | None = None
    group_by: str | None = None
    stratify: str | None = None
    time_field: str | None = None
    ties: str = "hash"
    free_text: str | None = None
    vocab_from: str | None = None
    extend_vocab: bool = False
    export_transform: bool = False
    no_meta_bin: bool = False
    preview: int | None = None


def check_settings(config: Config, settings: TableSettings) -> None:
    if settings.export_transform:
        check_exportable(config.features)
    counts_train = settings.split and any(s.name == TRAIN and s.kind == "count" for s in settings.split.shares)
    if config.written[0].sample and counts_train:
        raise UsageError(
            f"`sample` thins {TRAIN}, so --split cannot give that a count; give counts for the other splits"
        )
    if settings.vocab_from:
        read_fitted(settings.vocab_from, config.features, settings.extend_vocab)
    if settings.vocab_from and not settings.extend_vocab:
        for field in config.features:
            if field.rule and not has_vocabulary(settings.vocab_from, field.vocabulary):
                raise UsageError(
                    f"{settings.vocab_from} has no vocabulary for {field.vocabulary}; --extend-vocab would start one"
                )


def check_given_splits(table_set: TableSet, settings: TableSettings) -> None:
    splits = sorted(set(table_set.given.values()))
    needs_train = any(field.rule for field in table_set.config.written[0].fields)
    needs_train |= any(map(is_fitted, table_set.config.features))
    if splits and TRAIN not in splits and needs_train and not settings.vocab_from:
        raise UsageError(
            f"the main table's files are named for {' and '.join(splits)}, which leaves no {TRAIN} split to fit "
            "vocabularies and scaling on. Add its file, or give --vocab-from."
        )


def split_fields(config: Config, settings: TableSettings) -> dict[str, str]:
    """The field behind each of the columns that decide the split, such as `_group`."""
    if config.main is None:
        if settings.split or settings.group_by or settings.stratify:
            raise UsageError("only a main table is split; name it in the config, as in `main: ratings`")
        return {}
    split_by = {}
    for column, flag, name in ((GROUP, "--group-by", settings.group_by), (STRATUM, "--stratify", settings.stratify)):
        if name:
            split_by[column] = _find(config, flag, name).value
    if settings.split and settings.split.uses_time:
        split_by[TIME] = _time_field(config, settings.time_field).name
    if settings.ties == "file":
        if settings.split and "last" in settings.split.kinds:
            split_by[TIE] = ID
        elif not any(one.time for one in config.written[0].user_lists):
            raise UsageError("--ties file needs a history, or a split such as --split test=last:1")
    return split_by


def free_text_fields(config: Config, settings: TableSettings) -> list[str] | None:
    """The fields that --free-text names, or None where the rows are to show them."""
    if settings.free_text is None:
        return None
    names = [] if settings.free_text.lower() == "none" else [name.strip() for name in settings.free_text.split(",")]
    fields = [_find(config, "--free-text", name) for name in names]
    for field in fields:
        if field not in config.written[0].read_fields or value_type(field) != pa.string():
            raise UsageError(f"--free-text {field.given_name} is not a field of text in the main table")
    return [field.name for field in fields]


def _time_field(config: Config, name: str | None) -> Field:
    if name:
        field = _find(config, "--time-field", name)
        if field.type not in INTEGER_TYPES or field.number_list:
            raise UsageError(f"--time-field {name} is of type {field.type}, not timestamp or int")
        return field
    times = [field for field in config.written[0].fields if field.type == "timestamp" and not field.number_list]
    if len(times) != 1:
        raise UsageError(
            f"the main table has {len(times)} timestamp fields; name the one to split by with --time-field"
        )
    return times[0]


def _find(config: Config, flag: str, name: str) -> Field:
    fields = config.features
    found = [field for field in fields if field.name == name] or [
        field
        for field in fields
        if name_key(name) in map(name_key, (field.name, field.given_name, *map(str, field.columns)))
    ]
    if not found:
        raise UsageError(f"{flag} {name} names no field. {suggest(name, [field.name for field in fields])}")
    return found[0]
