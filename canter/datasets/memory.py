"""Refuses a dataset that will not fit in memory, long before reading it would fill the memory."""

from collections import Counter
from collections.abc import Iterable

from canter.common.errors import CanterError
from canter.common.machine import usable_memory
from canter.datasets.parts import Part

SHARE_FOR_DATA = 0.8  # the rest is for the model, and for the line that is being read
MEMORY_PER_CHARACTER = 8  # of a line, once it is Python's lists
CHARACTERS_SAMPLED = 2**24  # this many are read before the total is extrapolated from them


class TooLargeError(CanterError):
    """The data does not fit in the machine's memory."""


class MemoryBudget:
    """Extrapolates the memory that all `parts` need from the lines read so far, for each kind of compression."""

    def __init__(self, parts: Iterable[Part] = (), reserved: int = 0) -> None:
        """`reserved` is the bytes of other data, whose size is known before it is read."""
        self._memory = usable_memory()
        self.longest_line = self._memory // MEMORY_PER_CHARACTER
        self._size, self._read, self._characters, self._needed = (Counter[str]() for _ in range(4))
        self._reserved = reserved
        for part in parts:
            self._size[part.compression] += part.size
        self._check()

    def count(self, part: Part, stored: int, characters: int, needed: int) -> None:
        """Count one line, which takes `stored` bytes in its file and `needed` bytes as arrays."""
        self._read[part.compression] += stored
        self._characters[part.compression] += characters
        self._needed[part.compression] += needed
        self._check()

    def check_size(self, what: str, size: float) -> None:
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
        self.check_size("the dataset", total)
