"""NIST's names for one side of a recording, and Kaldi's spellings of them."""

import re
from collections.abc import Collection, Iterable, Iterator

# Removing what this matches leaves a NIST segment's bare name.
NIST_DECORATION = r"^.*[/\\]|\.(?i:sph)$"


def nist_name(segment: str, side: str) -> str:
    """`segment:side`, without folder or suffix and with the side in lower case."""
    return f"{re.sub(NIST_DECORATION, '', segment)}:{side.lower()}"


def respell(names: Iterable[str], available: Collection[str]) -> dict[str, str]:
    """For those `names` that are not `available`, the available name of the same side of the same recording.

    NIST's `tabcd:a` is Kaldi's `tabcd_A` or `tabcd-A`, and also plain `tabcd` in a list that has no side B.
    Either collection may be the one with NIST's names.

    >>> respell(["x:a", "y_B", "z:a"], {"x_A", "y:b", "z_B"})
    {'x:a': 'x_A', 'y_B': 'y:b'}
    """
    names = set(names)
    if not (absent := {name for name in names if name not in available}):
        return {}
    pairs = [*_spellings(names), *((other, name) for name, other in _spellings(available))]
    return {name: other for name, other in sorted(pairs) if name in absent and other in available}


def _spellings(names: Collection[str]) -> Iterator[tuple[str, str]]:
    one_sided = not any(name.endswith(":b") for name in names)
    for name in names:
        if name.endswith((":a", ":b")):
            segment, side = name[:-2], name[-1]
            yield from ((name, segment + mark + letter) for mark in "_-:" for letter in (side.upper(), side))
            if one_sided:
                yield from ((name, segment), (name, f"{segment}.sph"))
