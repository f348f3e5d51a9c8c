"""Sets users' names in a figure: in fonts that have their characters, and wrapped to fit."""

import contextlib
import re
from collections.abc import Iterable, Sequence

import matplotlib
from matplotlib import font_manager
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

FONT = "DejaVu Sans"  # it comes with matplotlib, so figures are the same on every machine
LONGEST_NAME = 150
# A line is broken at the first of these that makes it fit: after a comma, a space, within an id, anywhere.
BREAKS = (
    r"(?<=, )|(?<= )(?=\()",
    r"(?<= )",
    r"(?<=[/=:])|(?=NoFrameskip|Bullet)",
    r"(?<=[_>])|(?=[A-Z][a-z])",
    r"(?<=.)",
)


def fonts_for(names: Iterable[str]) -> list[str]:
    """The usual font, and then installed ones that have the characters that it lacks."""
    families = [FONT]
    lacking = _lacking("".join(names), families)
    for entry in sorted(font_manager.fontManager.ttflist, key=lambda entry: ("Sans" not in entry.name, entry.name)):
        # Last Resort has a box for every character, and matplotlib's own fonts for formulas have odd encodings.
        is_plain = entry.style == "normal" and entry.weight in (400, 500, "normal")
        if lacking and is_plain and not entry.name.startswith(("Last Resort", ".LastResort", "cm", "STIXNon")):
            with contextlib.suppress(OSError, RuntimeError, ValueError):  # removed since it was listed, or a bitmap
                if (rest := _lacking(lacking, [entry.name])) != lacking:
                    families, lacking = [*families, entry.name], rest
    return families


def without_glyphs(text: str) -> set[str]:
    """The characters that the current fonts lack."""
    return _lacking(text, matplotlib.rcParams["font.family"])


def fitted(name: str, width: float) -> str:
    """The name in lines of at most `width` inches. A character that no font has becomes its code, and not a box."""
    lacking = without_glyphs(name)
    text = "".join(f"<U+{ord(each):04X}>" if each in lacking else each for each in " ".join(name.split()))
    if len(text) > LONGEST_NAME:
        text = f"{text[: LONGEST_NAME // 2]}…{text[-LONGEST_NAME // 2 :]}"
    lines = [""]
    for piece in _pieces(text, width, BREAKS):
        if lines[-1] and width_of(lines[-1] + piece) > width:
            lines.append("")
        lines[-1] += piece
    return "\n".join(line.strip() for line in lines)


def width_of(text: str) -> float:
    """In inches, at the current font size."""
    lines = (line.strip() for line in text.split("\n"))
    return max(text_to_path.get_text_width_height_descent(line, FontProperties(), False)[0] for line in lines) / 72


def _pieces(text: str, width: float, breaks: Sequence[str]) -> list[str]:
    if not breaks or width_of(text) <= width:
        return [text]
    return [piece for part in re.split(breaks[0], text) if part for piece in _pieces(part, width, breaks[1:])]


def _lacking(characters: Iterable[str], families: Iterable[str]) -> set[str]:
    lacking = {each for each in characters if not each.isspace()}
    for family in families:
        font = font_manager.get_font(font_manager.findfont(FontProperties(family=[family]), fallback_to_default=False))
        lacking = {each for each in lacking if not (each.isprintable() and font.get_char_index(ord(each)))}
    return lacking
