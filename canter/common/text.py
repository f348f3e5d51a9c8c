"""Text: numbers in messages, and names that stand for classes."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def show_score(score: float, is_cut: bool) -> str:
    return f"{score:,.1f}{' (cut)' * is_cut}"


class Name(str):
    """The dotted path of a class, where it was typed as a name and not as text."""
