"""From HTML to text, and from text to the ids of its first tokens."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

from ...core import limits
from ...errors import Unusable
from ...formats.word_vectors import Words

_UNSEEN = ["script", "style", "noscript", "iframe", "noembed"]
_INLINE = "a|abbr|b|big|cite|code|del|em|font|i|ins|mark|s|small|span|strike|strong|sub|sup|tt|u|var|wbr"
# The start of a tag that ends a word: one that is not inline, or a link that touches another.
_WORD_BREAK = re.compile(rf"<(?:(?!/?(?:{_INLINE})[\s/>])(?=/?[a-z])|(?<=</a><)(?=a\b))", re.IGNORECASE | re.ASCII)
_NESTING_TAG = re.compile(r"<(?!(?:br|hr|img|input|link|meta|option|p|li|t[dr])\b)[a-z][^<>]*(?<!/)>", re.IGNORECASE)
_INVISIBLE = re.compile("[\0\u00ad\u200b\u200e\u200f\u2060\ufeff]")  # NUL, soft hyphens and the like
_MARKUP_FOR_A_WORD, _TEXT_FOR_A_WORD = 48, 16  # characters, as a first guess


def leading_text(html: str, words: int) -> str:
    """A page's visible text, or at least its first `words` words. The rest of a long page is not parsed."""
    if "<" not in html and "&" not in html:
        return html if len(html) < _TEXT_FOR_A_WORD * words else " ".join(html.split(None, words)[:words])
    size = _MARKUP_FOR_A_WORD * words
    while True:
        end = html.find("<", size) if len(html) > 2 * size else -1
        found = _visible_text(html if end < 0 else html[:end]).split(None, words)
        if end < 0 or len(found) > words:
            return " ".join(found[:words])
        size = 3 * end


def _visible_text(html: str) -> str:
    # By the rules of HTML5, parsing takes time that grows with the square of the depth.
    if html.count("<") > limits.OPEN_TAGS < len(_NESTING_TAG.findall(html)) - html.count("</"):
        raise Unusable("too_deep", f"the markup leaves more than {limits.OPEN_TAGS:,} tags open")
    tree = LexborHTMLParser(_WORD_BREAK.sub(" <", html), options=LexborDocumentOptions.WO_EVENTS, scripting=True)
    tree.strip_tags(_UNSEEN)
    return tree.root.text() if tree.root else ""


def tokenize(text: str, most: int) -> list[str]:
    """Lower-cased runs of letters and digits, and single signs."""
    text = text.lower()
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    if text.isalnum():
        return [text]
    return [match[0] for match in itertools.islice(_token_pattern(text.isascii()).finditer(text), most)]


@functools.cache
def _token_pattern(is_ascii: bool) -> re.Pattern[str]:
    """Python's \\w lacks the combining marks, without which Hindi or Thai words fall apart."""
    codes = () if is_ascii else range(0x300, 0x10000)
    marks = "".join(sign for sign in map(chr, codes) if unicodedata.category(sign)[0] == "M")
    return re.compile(rf"[\w{marks}]+|\S")


def token_ids(texts: Sequence[str], words: Words, length: int) -> tuple[np.ndarray, np.ndarray]:
    """[text, length] ids, padded with the unknown word's, and how many of each row are tokens.

    Arrow cuts the texts at spaces, so that Python sees each distinct piece only once.
    """
    encoded = pa.array([text.encode(errors="replace") for text in texts], pa.large_binary()).view(pa.large_string())
    pieces = pc.ascii_split_whitespace(encoded)
    coded = pieces.values.dictionary_encode()
    tokens = [tokenize(piece, length) for piece in coded.dictionary.to_pylist()]
    piece_starts = np.cumsum([0, *map(len, tokens)])
    known = words.ids(list(itertools.chain.from_iterable(tokens)))
    by_piece = pa.LargeListArray.from_arrays(piece_starts, known).take(coded.indices)

    flat, starts = by_piece.values.to_numpy(), by_piece.offsets.to_numpy()[pieces.offsets.to_numpy()]
    counts = np.minimum(np.diff(starts), length)
    ids = np.full((len(texts), length), words.vectors.unknown_id, words.vectors.id_type)
    for row, start, count in zip(ids, starts.tolist(), counts.tolist(), strict=False):
        row[:count] = flat[start : start + count]
    return ids, counts
