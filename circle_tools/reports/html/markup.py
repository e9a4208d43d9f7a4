"""HTML in which all text is escaped unless it was made here."""

from collections.abc import Iterable
from html import escape
from importlib.resources import files

from circle_tools.support.text import printable


class Markup(str):
    """Text that already is HTML."""


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """`class_` stands for `class`. Children may be text, numbers, markup, or lists of those."""
    pairs = (
        f' {key.rstrip("_")}="{escape(str(it))}"' for key, it in attributes.items() if it != ""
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


def page(title: str, summary: list[Markup], panes: list[Markup]) -> str:
    """Self-contained, with no script: a link to a section's anchor is what shows it."""
    style = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    head = Markup(
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
    )
    body = tag("body", tag("header", tag("h1", title), summary), tag("main", panes))
    top = tag("head", head, tag("title", title), tag("style", Markup(style)))
    return f"<!doctype html>\n{tag('html', top, body, lang='en')}\n"
