"""Finding the audio and the keys of LDC's releases, whatever folders they were unpacked into."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from ....errors import InputError
from ..files import find_files

FOLDERS = {
    "sre04": "ldc2006s44|r93_",
    "sre05": "ldc2011s0[14]|r101_",
    "sre06": "ldc2011s(09|10)|ldc2012s01|r108_",
    "sre08": "ldc2011s(0[578]|11)",
    "sre10": "ldc2017s06",
    "sre12": "ldc2016e45",
    "fisher": "ldc200[45](s13|t19)|fe_03_p[12]",
    "swb2p1": "ldc98s75",
    "swb2p2": "ldc99s79",
    "swb2p3": "ldc2002s06",
    "swbcell": "ldc2001s13|ldc2004s07",
}
"""What a folder's name must hold for its files to belong to each corpus, unless it holds the corpus's own name."""

_YEAR = re.compile(r"(?:sre_?(?:20)?|sp)(0[4568]|1[02])(?!\d)|20(0[4568]|1[02])_nist_sre")
_AUDIO = (".sph", ".wav", ".flac")
_KEYS = (".tbl", ".key", ".csv", ".trn", ".txt")


def corpus_of(path: PurePosixPath | Path) -> str | None:
    """The corpus that the innermost telling folder names. Segment names recur between years, so they cannot tell."""
    for folder in map(str.lower, reversed(path.parent.parts)):
        if found := next((name for name, signs in FOLDERS.items() if re.search(f"{name}|{signs}", folder)), None):
            return found
        if year := _YEAR.search(folder):
            return f"sre{year[1] or year[2]}"
    return None


class Releases:
    """`audio` maps a corpus and a segment's name to its file."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self.audio: dict[tuple[str, str], Path] = {}
        self._keys: list[Path] = []
        corpora: dict[Path, str | None] = {}
        for root in roots:
            if not root.is_dir():
                raise InputError(f"{root} is not a folder. Give the folders that hold the unpacked releases.")
            for parts in find_files(root, (*_AUDIO, *_KEYS)).files:
                path = Path(root, *parts).absolute()
                if path.suffix.lower() in _KEYS:
                    self._keys.append(path)
                    continue
                if path.parent not in corpora:
                    corpora[path.parent] = corpus_of(path)
                if corpus := corpora[path.parent]:
                    self.audio.setdefault((corpus, path.stem.lower()), path)
        if not self.audio:
            raise InputError(
                f"No NIST, Fisher or Switchboard audio was found in {', '.join(map(str, roots))}. A folder above each "
                f"file must have LDC's catalogue number in its name, or one of {', '.join(FOLDERS)}."
            )

    def keys(self, pattern: str) -> list[Path]:
        """The files whose name matches `pattern`, in any letter case, with later versions last."""
        found = (path for path in self._keys if fnmatch(path.name.lower(), pattern))
        return sorted(found, key=lambda path: (path.name.lower(), path))


def fields(path: Path, count: int, separator: str | None = ",", *, header: bool = False) -> Iterator[list[str]]:
    """The fields of each line of a key, which must have at least `count`."""
    # Only names and numbers are used, so the encoding of any comments does not matter.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            if line.strip() and not (header and number == 1):
                row = [field.strip() for field in line.split(separator)]
                if len(row) < count:
                    raise InputError(
                        f"{path}:{number}: {len(row)} fields, where this key has at least {count}. "
                        "Restore the distributed file."
                    )
                yield row
