"""Checks the options against the config, before any work is done."""

import pyarrow as pa

from transforms.columns import GROUP, ID, STRATUM, TIE, TIME
from transforms.core.split_spec import TRAIN
from transforms.errors import UsageError
from transforms.formats.delimited.dialect import name_key
from transforms.kinds.tables.catalog import Catalog
from transforms.kinds.tables.config import INTEGER_TYPES, Config, Field
from transforms.kinds.tables.config_node import suggest
from transforms.kinds.tables.rows import value_type
from transforms.kinds.tables.serving import check_exportable
from transforms.stages.fit.vocabulary import has_vocabulary

from .options import RowOptions


def check_options(config: Config, options: RowOptions) -> None:
    if options.export_transform:
        check_exportable(config.features)
    if options.vocab_from and not options.extend_vocab:
        for field in config.features:
            if field.rule and not has_vocabulary(options.vocab_from, field.name):
                raise UsageError(
                    f"{options.vocab_from} has no vocabulary for {field.name}; --extend-vocab would start one"
                )


def check_given_splits(catalog: Catalog, options: RowOptions) -> None:
    splits = sorted(set(catalog.given.values()))
    needs_train = any(field.rule for field in catalog.config.written[0].fields) and not options.vocab_from
    if splits and TRAIN not in splits and needs_train:
        raise UsageError(
            f"the main table's files are named for {' and '.join(splits)}, which leaves no {TRAIN} split to fit "
            "vocabularies on. Add its file, or give --vocab-from."
        )


def steering_fields(config: Config, options: RowOptions) -> dict[str, str]:
    """The field behind each of the columns that steer the split."""
    if config.main is None:
        if options.split or options.group_by or options.stratify:
            raise UsageError("only a main table is split; name it in the config, as in `main: ratings`")
        return {}
    steering = {}
    for column, flag, name in ((GROUP, "--group-by", options.group_by), (STRATUM, "--stratify", options.stratify)):
        if name:
            steering[column] = _find(config, flag, name).value
    if options.split and options.split.uses_time:
        steering[TIME] = _time_field(config, getattr(options, "time_field", None)).name
    if options.ties == "file":
        if not (options.split and "last" in options.split.kinds):
            raise UsageError("--ties file needs a split such as --split test=last:1")
        steering[TIE] = ID
    return steering


def free_text_fields(config: Config, options: RowOptions) -> list[str] | None:
    """The fields that --free-text names, or None where the rows are to show them."""
    if options.free_text is None:
        return None
    names = [] if options.free_text.lower() == "none" else [name.strip() for name in options.free_text.split(",")]
    fields = [_find(config, "--free-text", name) for name in names]
    for field in fields:
        if field not in config.written[0].read_fields or value_type(field) != pa.string():
            raise UsageError(f"--free-text {field.given_name} is not a field of text in the main table")
    return [field.name for field in fields]


def _time_field(config: Config, name: str | None) -> Field:
    if name:
        field = _find(config, "--time-field", name)
        if field.type not in INTEGER_TYPES:
            raise UsageError(f"--time-field {name} is of type {field.type}, not timestamp or int")
        return field
    times = [field for field in config.written[0].fields if field.type == "timestamp"]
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
