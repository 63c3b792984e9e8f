"""Showing the user's identifiers and values in a message."""

from collections.abc import Iterable


def quoted(text: object) -> str:
    """`text` in quotes for a message, cut if long."""
    text = str(text)
    return repr(text if len(text) <= 200 else text[:200] + "...")


def examples(names: Iterable[object]) -> str:
    """The first few of `names` and the count of the rest, for a message."""
    names = list(names)
    return ", ".join(f"'{name}'" for name in names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
