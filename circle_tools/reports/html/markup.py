"""HTML in which all text is escaped unless it was made here."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from circle_tools.support.text import printable


class Markup(str):
    """Text that already is HTML."""


_SEARCH = Markup(
    '<div role="search"><input id="search" type="search" placeholder="Operator or tensor name" '
    'aria-label="Search by name"> <output for="search"></output> <span class="keys">'
    "<kbd>/</kbd> search, <kbd>&uarr;</kbd> <kbd>&darr;</kbd> operators, "
    "<kbd>&larr;</kbd> <kbd>&rarr;</kbd> panes</span></div>"
)


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """Children may be text, numbers, markup, or lists of those.

    `class_` stands for `class`, and `data_key` for `data-key`. An empty attribute is left out.
    """
    pairs = (
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(it))}"'
        for key, it in attributes.items()
        if it != ""
    )
    return Markup(f"<{name}{''.join(pairs)}>{_joined(children)}</{name}>")


def _joined(children: Iterable[object]) -> str:
    return "".join(
        child
        if isinstance(child, Markup)
        else _joined(child)
        if isinstance(child, list)
        else escape(printable(str(child)))
        for child in children
    )


def facts(rows: Iterable[tuple[object, object]]) -> Markup:
    return tag("table", [tag("tr", tag("th", name), tag("td", value)) for name, value in rows])


def sorting_heads(name: str, columns: Sequence[str]) -> list[Markup]:
    """The heads of a column of names and of those of figures. Each sorts by `data-key`."""
    figures = [tag("th", tag("button", it), class_="number") for it in columns]
    return [tag("th", tag("button", name), aria_sort="ascending"), *figures]


def figure_cell(content: object, key: float | None) -> Markup:
    return tag("td", content, class_="number", data_key="" if key is None else key)


def bar(share: float) -> Markup:
    return tag("span", class_="bar", style=f"width:{100 * min(max(share, 0), 1):.0f}%")


def pane(name: str, label: str, *children: object) -> Markup:
    return tag("div", *children, id=name, role="region", aria_label=label)


def page(title: str, summary: list[Markup], panes: list[Markup]) -> str:
    """One file. The policy lets only our own script run, which holds nothing of the model."""
    style, script = (
        files(__package__).joinpath(name).read_text(encoding="utf-8")
        for name in ("style.css", "script.js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = Markup(
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
    )
    header = tag("header", tag("h1", title), summary, _SEARCH)
    body = tag("body", header, tag("main", panes), tag("script", Markup(script)))
    top = tag("head", head, tag("title", title), tag("style", Markup(style)))
    return f"<!doctype html>\n{tag('html', top, body, lang='en')}\n"
