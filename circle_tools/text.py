"""Small pieces of wording that every layer's messages share."""

from collections.abc import Iterable


def printable(text: str) -> str:
    """`text` on one line, with control characters spelled as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[object], last: str = "or") -> str:
    *others, final = [str(item) for item in items] or ["none"]
    return f"{', '.join(others)} {last} {final}" if others else final
