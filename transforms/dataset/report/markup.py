"""HTML in which every text is escaped unless it came from these functions."""

import html
import importlib.resources
from collections.abc import Iterable, Mapping
from typing import Any

from ...core.escaping import printable
from ..readers.display import shorten

_LONGEST_TEXT = 300
# Even a fault in our escaping could then run no script and fetch nothing.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Markup(str):
    """Finished HTML."""


def tag(name: str, /, *children: Any, **attributes: str) -> Markup:
    """A child is Markup, text, a count, None, or an iterable of those. `class_` stands for `class`."""
    spelled = "".join(f' {key.rstrip("_")}="{html.escape(printable(value))}"' for key, value in attributes.items())
    if name in ("img", "meta"):
        return Markup(f"<{name}{spelled}>")
    ending = "\n" if name in ("section", "tr", "figure", "style") else ""
    return Markup(f"<{name}{spelled}>{_render(children)}</{name}>{ending}")


def table(headings: Iterable[str], rows: Iterable[Iterable[Any]]) -> Markup:
    """Columns of counts are aligned to the right."""
    cells = [list(row) for row in rows]
    kinds = [{"class_": "count"} if isinstance(cell, int) else {} for cell in cells[0]] if cells else []

    def line(name: str, row: Iterable[Any]) -> Markup:
        return tag("tr", (tag(name, cell, **kind) for cell, kind in zip(row, kinds, strict=False)))

    return tag("div", tag("table", line("th", headings), (line("td", row) for row in cells)), class_="scroll")


def bar(share: float, *caption: Any) -> Markup:
    """`share` is from 0 to 1."""
    track = tag("span", tag("i", style=f"width:{100 * share:.1f}%"), class_="track")
    return tag("span", track, tag("span", caption), class_="bar")


def aside(*children: Any) -> Markup:
    return tag("p", children, class_="aside")


def whole_page(title: str, header: Markup, sections: Mapping[str, Iterable[Markup]]) -> bytes:
    """A section without content is left out."""
    style = importlib.resources.files(__package__).joinpath("style.css").read_text("utf-8")
    head = (
        tag("meta", charset="utf-8"),
        Markup(f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Markup(style)),
    )
    body = [tag("section", tag("h2", name), parts) for name, some in sections.items() if (parts := list(some))]
    page = tag("html", tag("head", head), tag("body", header, body), lang="en")
    return f"<!doctype html>\n{page}\n".encode()


def _render(child: Any) -> str:
    if isinstance(child, Markup):
        return child
    if isinstance(child, str):
        return html.escape(printable(shorten(child, _LONGEST_TEXT)))
    if isinstance(child, int):
        return f"{child:,}"
    return "" if child is None else "".join(map(_render, child))
