"""A digest of a user's class or function that changes when its behaviour may, and not with comments or layout."""

import sys
import sysconfig
from collections.abc import Iterator
from functools import cached_property, partial
from types import CodeType, FunctionType, ModuleType

import numpy as np
import xxhash

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def code_digest(thing: object) -> str:
    """Of the code, and of the constants and the user's other functions and classes that it names.

    Installed packages count by name alone.
    """
    return xxhash.xxh3_64_hexdigest("\0".join(_describe(thing, [], set())).encode(errors="replace"))


def _describe(thing: object, names: list[str], seen: set[int]) -> Iterator[str]:
    """`names` are those that the enclosing function uses: they say which members of a module matter."""
    parts: list[object] = []
    if isinstance(thing, np.ndarray):
        yield f"{thing.dtype}{thing.shape}{xxhash.xxh3_64_hexdigest(thing.tobytes())}"
    elif isinstance(thing, list | tuple | dict):
        yield f"{len(thing)} items"
        parts = [*thing, *thing.values()] if isinstance(thing, dict) else list(thing)
    elif isinstance(thing, set | frozenset):
        yield from sorted(map(repr, thing))
    elif isinstance(thing, CodeType):
        yield f"{thing.co_code.hex()}{thing.co_names}"
        parts = list(thing.co_consts)
    elif isinstance(thing, partial):
        parts = [thing.func, *thing.args, *thing.keywords, *thing.keywords.values()]
    elif isinstance(thing, property | cached_property):
        parts = [thing.fget if isinstance(thing, property) else thing.func]
    elif isinstance(thing, FunctionType | type | ModuleType) and not _is_users(thing):
        yield thing.__name__
    elif isinstance(thing, FunctionType):
        names = list(_names(thing.__code__))
        parts = [thing.__code__, thing.__defaults__, thing.__kwdefaults__, *map(thing.__globals__.get, names)]
        parts += [cell.cell_contents for cell in thing.__closure__ or ()]
    elif isinstance(thing, type):
        # The function that makes the annotations refers to all of the class, down to its line number.
        members = [(name, value) for name, value in vars(thing).items() if name != "__annotate_func__"]
        own = [value for name, value in members if not name.startswith(("__", "_abc")) or type(value) is FunctionType]
        parts = [thing.__name__, *thing.__bases__, *own]
    elif isinstance(thing, ModuleType):
        for name in names:
            yield from _describe(vars(thing).get(name), [], seen)
    elif wrapped := getattr(thing, "__wrapped__", None):  # A cached or compiled function, or a static method.
        parts = [wrapped]
    elif _is_users(type(thing)) and hasattr(thing, "__dict__"):
        parts = [type(thing), vars(thing)]
    else:
        yield type(thing).__name__ if " at 0x" in (text := repr(thing)) else text
    if parts and id(thing) not in seen:
        seen.add(id(thing))
        for part in parts:
            yield from _describe(part, names, seen)


def _is_users(thing: FunctionType | type | ModuleType) -> bool:
    module = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__ or ""
    if module.partition(".")[0] == "ivkit" or module in sys.builtin_module_names:
        return False
    return not (getattr(sys.modules.get(module), "__file__", None) or "").startswith(_INSTALLED) or module == "__main__"


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
