"""Helpers for strings: numbers in messages, and names in settings."""

import math
from collections.abc import Iterator

MAX_DECIMALS = 12


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def show_score(score: float, is_cut: bool = False, spread: float | None = None) -> str:
    """With one decimal, or with two digits where the figures are below 1."""
    size = max(abs(score), spread or 0)
    decimals = min(1 - math.floor(math.log10(size)), MAX_DECIMALS) if 0 < size < 1 else 1
    figures = (score,) if spread is None else (score, spread)
    return " +/- ".join(f"{each:,.{decimals}f}" for each in figures) + (" (cut)" if is_cut else "")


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
