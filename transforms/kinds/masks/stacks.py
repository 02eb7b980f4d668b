"""TIFF stacks, which pair slice by slice."""

import pyarrow as pa
import pyarrow.compute as pc

from ... import columns as col
from ...errors import Unusable
from ..pages.paged_files import Count, count_pages
from .pairing import MASK, MORE_MASKS


def count_slices(pairs: pa.Table) -> list[Count]:
    """For `SplitIntoPages`. A stack's masks must have as many slices as it has."""
    counts = count_pages(pairs)
    rows = pc.indices_nonzero(pairs[MASK + "path"].is_valid()).to_pylist()
    masks = pairs.select([MASK + name for name in ("path", "size", "stamp", col.SOURCE)]).take(pa.array(rows, "int64"))
    masks = masks.rename_columns(["path", "size", "stamp", col.SOURCE])
    if MORE_MASKS in pairs.column_names:
        more = pairs[MORE_MASKS].combine_chunks()
        rows += pc.list_parent_indices(more).to_pylist()
        masks = pa.concat_tables([masks, pa.Table.from_struct_array(pc.list_flatten(more))])
    for row, name, count in zip(rows, col.decoded(masks[col.SOURCE]), count_pages(masks), strict=True):
        own = counts[row]
        if isinstance(own, Unusable) or own == count:
            continue
        if not isinstance(count, Unusable):
            detail = f"the image has {own or 1:,} slices, but its mask {name} has {count or 1:,}"
            counts[row] = Unusable("slice_mismatch", detail)
        else:
            counts[row] = Unusable(count.reason, f"its mask {name}: {count.detail}")
    return counts
