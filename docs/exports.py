"""An MkDocs hook: `::: ivkit.PACKAGE` without options lists the names that the package exports.

Several packages load their names lazily, so their `__all__` cannot be read from the source.
"""

import re
from importlib import import_module


def on_page_markdown(markdown: str, **_: object) -> str:
    def entries(match: re.Match[str]) -> str:
        package = import_module(match[1])
        options = "{show_root_heading: true, show_root_full_path: false}"
        names = [f"::: {match[1]}.{name}\n    options: {options}" for name in sorted(package.__all__, key=str.lower)]
        return "\n\n".join([package.__doc__ or "", *names])

    return re.sub(r"^::: (ivkit\S+)$(?!\n +options)", entries, markdown, flags=re.MULTILINE)
