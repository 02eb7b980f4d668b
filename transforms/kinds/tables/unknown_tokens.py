"""Stops a job in which one split spells the tokens of a label, or a column like it, in its own way."""

import re
import string

import pyarrow as pa
import pyarrow.compute as pc

from ...columns import one_array
from ...errors import DataError
from .config import Field

_FEW_TOKENS = 100
_NEARLY_ALL = 0.9
_LEAST_CELLS = 5
_SHOWN = 6
_NEW_BY_NATURE = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|key|name|user(name)?|customer|author|speaker|patient|session))$|[a-z](?:I[dD]|Name)$"
)
_LABEL = re.compile(r"(?i)label|class|target|category")


def check_tokens_are_known(field: Field, known: pa.Array, known_in: str, counts: pa.Table, split: str) -> None:
    """`counts` has the tokens of one split."""
    cells = pc.sum(counts["count"], min_count=0).as_py()
    is_few = 0 < len(known) <= _FEW_TOKENS and len(counts) <= _FEW_TOKENS and cells >= _LEAST_CELLS
    if not is_few or field.allows_unknown or field.index_of:
        return
    new = counts.filter(pc.invert(pc.is_in(counts["token"], known)))
    if (unknown := pc.sum(new["count"], min_count=0).as_py()) < _NEARLY_ALL * cells:
        return
    ours, theirs = sorted(known.to_pylist()), sorted(one_array(new["token"]).to_pylist())
    if _is_new_by_nature(field.given_name, ours, theirs, unknown):
        return
    raise DataError(
        f"{field.given_name}: {unknown:,} of {cells:,} tokens in {split} do not occur in {known_in}, so they would all "
        f"get the unknown id.\n  {known_in} has {_listed(ours)}\n  {split} has {_listed(theirs)}\n"
        f"If they are the same tokens, give the field {_advice(ours, theirs)}. "
        "If they are really new, give it `dict: {allow_unknown: true}`."
    )


def _is_new_by_nature(name: str, known: list[str], new: list[str], cells: int) -> bool:
    """Ids and names are called so, or seldom repeat, or are a few more of many. `Cat` beside `cat` is never new."""
    plain = [{re.sub(r"[\W_]+", "", token).casefold() for token in tokens} for tokens in (known, new)]
    if plain[1] <= plain[0] or _LABEL.search(name):
        return False
    return bool(_NEW_BY_NATURE.search(name)) or cells < 2 * len(new) or len(known) > max(20, 3 * len(new))


def _advice(known: list[str], new: list[str]) -> str:
    """A setting to paste, if punctuation at their ends is all that the new tokens differ in."""
    ends = {token[at] for token in new for at in (0, -1) if token} - {
        token[at] for token in known for at in (0, -1) if token
    }
    extra = "".join(sorted(ends & set(string.punctuation)))
    if extra and all(token.strip(extra) in known for token in new):
        return "`dict: {trim: '" + extra.replace("'", "''") + "'}`"
    return "a `dict: {map: {NEW: KNOWN, ...}}`"


def _listed(tokens: list[str]) -> str:
    more = f" and {len(tokens) - _SHOWN} more" if len(tokens) > _SHOWN else ""
    return ", ".join(repr(token[:60]) for token in tokens[:_SHOWN]) + more
