"""Helpers for strings: numbers in messages, and names in settings."""

from collections.abc import Iterator


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def show_score(score: float, is_cut: bool) -> str:
    return f"{score:,.1f}{' (cut)' if is_cut else ''}"


class Name(str):
    """The dotted path of a class that the user wrote as a bare name, rather than as a quoted string."""


def strings_in(value: object, with_keys: bool = False) -> Iterator[str]:
    """Yield every string in nested dicts, lists and tuples. Dict keys count only `with_keys`."""
    if isinstance(value, dict):
        value = list(value.items() if with_keys else value.values())
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple):
        for part in value:
            yield from strings_in(part, with_keys)
