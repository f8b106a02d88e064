"""HTML in which text stays text: whatever is not `Markup` is escaped."""

import html
from collections.abc import Iterable, Sequence
from pathlib import Path

from surefoot.core.text import printable

_NOTHING_FROM_OUTSIDE = "default-src 'none'; style-src 'unsafe-inline'; media-src data:"


class Markup(str):
    pass


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """In an attribute's name, an underscore stands for a hyphen, or ends a Python keyword."""
    pairs = (f' {n.rstrip("_").replace("_", "-")}="{_text(v)}"' for n, v in attributes.items())
    start = f"<{name}{''.join(pairs)}>"
    inside = "".join(each if isinstance(each, Markup) else _text(each) for each in children)
    return Markup(start if name == "meta" else f"{start}{inside}</{name}>")


def table(heads: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    head = tag("tr", *(tag("th", each) for each in heads))
    body = (tag("tr", *(tag("td", each) for each in row)) for row in rows)
    return tag("div", tag("table", head, *body), class_="wide")


def document(title: str, parts: Iterable[Markup], refresh_seconds: int = 0) -> bytes:
    """A whole page, which has no script, and loads nothing."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width"),
        tag("meta", http_equiv="Content-Security-Policy", content=_NOTHING_FROM_OUTSIDE),
        *[tag("meta", http_equiv="refresh", content=refresh_seconds)] * bool(refresh_seconds),
        tag("title", f"{title} · Surefoot"),
        tag("style", Markup(Path(__file__).with_name("style.css").read_text(encoding="utf-8"))),
    )
    body = tag("body", tag("h1", title), *parts)
    return f"<!doctype html>{tag('html', head, body, lang='en')}".encode()


def _text(value: object) -> str:
    return html.escape(printable(str(value)))
