"""Reads and edits the text in a pickle, opcode by opcode. Nothing in it is run."""

import contextlib
import itertools
import pickle
import pickletools
import re
from collections.abc import Iterator
from typing import Any

# A source file's path. JAX keeps one with each compiled function, as "relu at /folder/functions.py:50".
SOURCE_FILE = re.compile(r"(\S+ at )?(?:[/~]|[A-Za-z]:[/\\]|\\\\)(?:[^\n]*[/\\])?([^/\\\n]+\.pyc?(?::\d+)?)")
_MARK = object()


def is_pickle(content: bytes) -> bool:
    """Whether the bytes are one whole pickle, and nothing more."""
    with contextlib.suppress(ValueError):
        if content[:1] == pickle.PROTO:
            return max(start or 0 for _, _, start in pickletools.genops(content)) == len(content) - 1
    return False


def without_source_folders(content: bytes) -> bytes:
    """Cut the paths of source files to their names. cloudpickle stores one with each function that it copies."""
    opcodes = list(pickletools.genops(content))
    ends = [start for _, _, start in opcodes[1:]]
    parts = []
    for (opcode, argument, start), end in itertools.zip_longest(opcodes, ends):
        if _is_text(opcode) and (source := SOURCE_FILE.fullmatch(str(argument))):
            name = "".join(source.groups("")).encode(errors="surrogatepass")
            parts.append(pickle.BINUNICODE + len(name).to_bytes(4, "little") + name)
        elif opcode.name != "FRAME":  # frames are optional, and their lengths would now be wrong
            parts.append(content[start:end])
    return b"".join(parts)


def texts_in(content: bytes) -> list[str]:
    """Return a pickle's strings, and a stand-in for any absolute `Path`, which may be pickled part by part."""
    texts = [str(argument) for opcode, argument, _ in pickletools.genops(content) if _is_text(opcode)]
    return [*texts, "/path"] if {"pathlib", "/"} <= set(texts) else texts


def named_texts_in(content: bytes) -> Iterator[tuple[str, str]]:
    """Yield the items of a pickle's dicts, such as attributes and globals, whose key and value are both strings."""
    stack: list[Any] = []
    memo: dict[Any, Any] = {}
    for opcode, argument, _ in pickletools.genops(content):
        if opcode.name == "MEMOIZE" or opcode.name.endswith("PUT"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif opcode.name.endswith("GET"):
            stack.append(memo[argument])
        elif opcode.name == "MARK" or _is_text(opcode):
            stack.append(argument if _is_text(opcode) else _MARK)
        else:
            items = _pop_operands(opcode, stack)
            if opcode.name.startswith("SETITEM"):
                pairs = zip(items[1::2], items[2::2], strict=True)
                yield from ((key, value) for key, value in pairs if isinstance(key, str) and isinstance(value, str))
            stack += [None] * len(opcode.stack_after)


def _pop_operands(opcode: pickletools.OpcodeInfo, stack: list[Any]) -> list[Any]:
    above_mark, count = [], len(opcode.stack_before)
    if pickletools.markobject in opcode.stack_before:
        while (item := stack.pop()) is not _MARK:
            above_mark.append(item)
        count = opcode.stack_before.index(pickletools.markobject)
    return [*above_mark, *(stack.pop() for _ in range(count))][::-1]


def _is_text(opcode: pickletools.OpcodeInfo) -> bool:
    return "UNICODE" in opcode.name
