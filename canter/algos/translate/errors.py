"""How a translation says that it cannot be exact."""


class NotCoveredError(Exception):
    """Its text names what the engine cannot do exactly. `kind` is the class that is at fault, if one is."""

    def __init__(self, text: str, kind: type | None = None) -> None:
        super().__init__(text)
        self.kind = kind


class Untraceable(BaseException):
    """Ends a `forward` that is being traced, which `except Exception` in that code cannot prevent.

    Its text goes on from "MyModule, which".
    """
