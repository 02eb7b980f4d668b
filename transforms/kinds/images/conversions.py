"""What converting the images did to the whole input, and whether that shows a usual choice to be wrong."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa

from ... import columns as col
from ...core.contents import Contents, EncoderT
from ...core.escaping import name_text
from ...core.schema import Schema
from ...errors import DataError, stop
from ...formats.images.tones import Losses, Tones

_REASON, _LOSSES = "converted", "losses"
_NO_LOSSES = Losses()
_COLLECTION = 10  # images


def conversion_columns(reasons: Sequence[str | None], losses: Iterable[Losses | None]) -> dict[str, pa.Array]:
    """For each image: why it was converted, and its Losses. Most images have neither."""
    texts = [json.dumps(vars(lost)) if lost and lost != _NO_LOSSES else None for lost in losses]
    return {_REASON: pa.array(reasons, pa.string()), _LOSSES: pa.array(texts, pa.string())}


class Conversions(NamedTuple):
    images: int
    reasons: Counter[str]
    having: Counter[str]  # images, by the field of Losses that is set
    examples: dict[str, bytes]  # the first such file by name
    further_pages: int
    bits_used: int

    @staticmethod
    def of(table: pa.Table) -> "Conversions":
        """For a table with `conversion_columns`."""
        reasons, counts = table[_REASON].drop_null().value_counts().flatten()
        by_reason = Counter(dict(zip(reasons.to_pylist(), counts.to_pylist(), strict=True)))
        parts = [Conversions(len(table), by_reason, Counter(), {}, 0, 0)]
        for row in col.only(table, col.SOURCE, _LOSSES).drop_null().to_pylist():
            lost = json.loads(row[_LOSSES])
            found = {name: row[col.SOURCE] for name, value in lost.items() if value}
            parts.append(
                Conversions(0, Counter(), Counter(list(found)), found, lost["further_pages"], lost["bits_used"])
            )
        return Conversions.merge(parts)

    @staticmethod
    def merge(parts: "Sequence[Conversions]") -> "Conversions":
        return Conversions(
            sum(part.images for part in parts),
            sum((part.reasons for part in parts), Counter()),
            sum((part.having for part in parts), Counter()),
            dict(sorted((item for part in parts for item in part.examples.items()), reverse=True)),
            sum(part.further_pages for part in parts),
            max(part.bits_used for part in parts),
        )

    def refuse_further_pages(self) -> None:
        """For the jobs in which every page is an example."""
        if self.further_pages:
            raise DataError(
                f"{self._some('further_pages')} have several pages or frames. Only the first of each can be read, so "
                f"{self.further_pages:,} would be lost. Save each page as a file of its own, for example with "
                "ImageMagick: magick stack.tif -scene 1 stack.%03d.png"
            )

    def added_to(self, contents: Contents[EncoderT], tones: Tones, can_keep_bits: bool = True) -> Contents[EncoderT]:
        """With the counts in its notes and report. Raises DataError if a usual choice has destroyed pictures."""
        self._check_bits(can_keep_bits)
        self._check_alpha()
        converted, notes = dict(sorted(self.reasons.items())), []
        report: dict[str, object] = {"converted": converted}
        if converted:
            notes.append("converted: " + ", ".join(f"{count:,} {reason}" for reason, count in converted.items()))
        if self.further_pages:
            report["further_pages"] = {"files": self.having["further_pages"], "left_out": self.further_pages}
            notes.append(f"left out: {self.further_pages:,} further pages or frames of {self._some('further_pages')}")
        if self.having["faint"]:
            notes.append(f"{self._some('faint')} use little of their 16 bits, and are faint at 8; see --bits")
        if self.having["translucent"]:
            notes.append(f"{self._some('translucent')} are mostly translucent, and were put on white; see --alpha")
        schema = contents.schema
        if tones.bits == "keep":
            schema = Schema(
                dataclasses.replace(f, decoded_dtype="uint16") if f.content == "image" else f for f in schema
            )
        return dataclasses.replace(
            contents, schema=schema, notes=contents.notes + notes, report=contents.report | report
        )

    def _check_bits(self, can_keep: bool) -> None:
        faint, deep = self.having["faint"], self.having["bits_used"]
        # One odd file in a collection, or a few dark frames, say nothing about a camera. The summary names them.
        is_camera = faint * _COLLECTION > deep if faint > 1 else faint * 2 > deep and self.images < _COLLECTION
        if is_camera:
            cause = f"{self._some('faint')} use little of their 16 bits, and would lose their contrast at 8 bits."
        elif self.having["blank_by_bits"]:
            cause = f"{self._some('blank_by_bits')} use so little of their 16 bits that they would be blank at 8 bits."
        else:
            return
        choices = {f"--bits {self.bits_used}": f"the samples fit {self.bits_used} bits; scale those to 8"}
        choices = choices if self.bits_used < 16 and self.having["narrow"] * 2 <= self.having["faint"] else {}
        choices |= {"--bits keep": "store all 16 bits"} if can_keep else {}
        raise stop(cause, choices | {"--bits 16": "the images are meant to be that faint"})

    def _check_alpha(self) -> None:
        drop = {"--alpha drop": "that channel is no transparency; keep the colours as they are"}
        white = {"--alpha white": "it is transparency, and the background should be white"}
        black = {"--alpha black": "it is transparency, and the background should be black"}
        # A TIFF is seldom translucent on purpose, and most programs tag any fourth band as alpha.
        if self.having["translucent_tiff"] or self.having["translucent"] * 3 > self.images:
            some = self._some("translucent_tiff" if self.having["translucent_tiff"] else "translucent")
            cause = f"{some} have an alpha channel that looks like a band of data, such as infrared."
            raise stop(f"{cause} As transparency, it would fade them to white.", drop | white | black)
        if self.having["blank_by_alpha"]:
            cause = f"{self._some('blank_by_alpha')} would be blank with their transparency over white."
            raise stop(cause, black | drop | white)

    def _some(self, name: str) -> str:
        return f"{self.having[name]:,} of the images (such as {name_text(self.examples[name])})"
