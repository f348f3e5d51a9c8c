"""Refuses a dataset that will not fit in memory, long before it has filled that."""

from collections import Counter
from collections.abc import Iterable

from canter.common.errors import CanterError
from canter.common.machine import usable_memory
from canter.datasets.parts import Part

SHARE_FOR_DATA = 0.8  # the rest is for the model, and for the line that is being read
MEMORY_PER_CHARACTER = 8  # of a line, once it is Python's lists
CHARACTERS_SAMPLED = 2**24  # before the rest is judged by them


class TooLargeError(CanterError):
    """Data beyond the machine's memory."""


class MemoryBudget:
    """Files of one compression are taken to hold as much for their size as those read so far."""

    def __init__(self, parts: Iterable[Part] = ()) -> None:
        self._memory = usable_memory()
        self.longest_line = self._memory // MEMORY_PER_CHARACTER
        self._size, self._read, self._characters, self._needed = (Counter[str]() for _ in range(4))
        self._reserved = 0
        for part in parts:
            self._size[part.compression] += part.size

    def reserve(self, size: int) -> None:
        """For data whose size is known before it is read."""
        self._reserved += size
        self._check()

    def count(self, part: Part, stored: int, characters: int, needed: int) -> None:
        """One more line, which took `stored` of the part's size, and whose arrays have `needed` bytes."""
        self._read[part.compression] += stored
        self._characters[part.compression] += characters
        self._needed[part.compression] += needed
        self._check()

    def check_at_once(self, what: str, size: float) -> None:
        if size > SHARE_FOR_DATA * self._memory:
            raise self.too_large(what, size)

    def too_large(self, what: str, size: float) -> TooLargeError:
        return TooLargeError(
            f"{what} needs at least {size / 1e9:,.2f} GB of memory, and may take {SHARE_FOR_DATA:.0%} of the "
            f"{self._memory / 1e9:,.2f} GB here. Use less data, or a larger machine."
        )

    def _check(self) -> None:
        total = float(self._reserved)
        for kind, needed in self._needed.items():
            is_sampled = max(self._characters[kind], needed) >= CHARACTERS_SAMPLED and self._read[kind]
            total += needed * max(self._size[kind] / self._read[kind], 1) if is_sampled else needed
        self.check_at_once("the dataset", total)
