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


def describe_faults(faults: list[str], total: int, shown: int = 200) -> str:
    """One message for all the unusable utterances among `total`."""
    rest = [f"and {len(faults) - shown} more"] if len(faults) > shown else []
    heading = f"{len(faults)} of {total} utterances are unusable. Mend them, or pass --missing skip."
    return "\n  ".join([heading, *faults[:shown], *rest])
