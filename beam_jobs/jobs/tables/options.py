"""The options of the `tables` job, and those that its presets share."""

import dataclasses
import posixpath
from typing import TYPE_CHECKING

from transforms.errors import UsageError

from ...framework.options import Options, one_of, option, path

if TYPE_CHECKING:
    from transforms.kinds.tables.settings import TableSettings


@dataclasses.dataclass(frozen=True, kw_only=True)
class RowOptions(Options):
    group_by: str | None = option(None, "FIELD", "keep all rows with the same FIELD in one split")
    stratify: str | None = option(
        None, "FIELD", "split within each FIELD; --split test=last:N takes the last N of each", bare="label"
    )
    ties: str = option(
        "hash",
        "hash|file",
        "for last:N and histories, which of two rows with one time is later: by a hash, or by file order",
        one_of("hash", "file"),
    )
    free_text: str | None = option(
        None,
        "FIELDS",
        "equal rows with text in these fields share a split; `none` for a log (default: detected)",
        role="layout",
    )
    encoding: str | None = option(None, "NAME", "the text encoding of all files (default: the config's, or utf-8)")
    vocab_from: str | None = option(
        None, "DATASET", "reuse an earlier data set's vocabularies and scaling", path, role="file"
    )
    extend_vocab: bool = option(False, None, "with --vocab-from: give new tokens the next ids", role="layout")
    export_transform: bool = option(False, None, "also write a tf.Transform transform_fn, for serving", role="layout")
    no_meta_bin: bool = option(False, None, "leave out meta.bin", role="layout")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.extend_vocab and not self.vocab_from:
            raise UsageError("--extend-vocab needs --vocab-from")

    def table_settings(self) -> "TableSettings":
        from transforms.kinds.tables.settings import TableSettings  # imports Beam, which --help does without

        names = [field.name for field in dataclasses.fields(TableSettings)]
        return TableSettings(**{name: getattr(self, name) for name in names if hasattr(self, name)})


@dataclasses.dataclass(frozen=True, kw_only=True)
class TablesOptions(RowOptions):
    """Turns CSV, JSON Lines and Parquet tables into TFRecords, as a config describes. `draft-config` drafts one."""

    config: str = option(
        "", "FILE", "the config, in JSON or YAML; its folder is the default --input", path, role="file"
    )
    time_field: str | None = option(
        None, "FIELD", "what --split test=since:DATE or last:N goes by (default: the only timestamp field)"
    )

    def __post_init__(self) -> None:
        if not self.config:
            raise UsageError("--config is required; `shardwright draft-config --input PATH` drafts one")
        object.__setattr__(self, "input", self.input or (posixpath.dirname(self.config),))
        super().__post_init__()
