"""Escapes a user's text for LaTeX, so that it prints as written and compiles with any engine."""

import re
import unicodedata

# pdfLaTeX stops at a character that it does not know, and the other engines drop one that the font lacks.
CHARACTER_MACRO = r"""\providecommand{\canterchar}[2]{% a character, or its code if the document cannot print it
  \ifdefined\Umathchar\iffontchar\font"#2 #1\else{\tiny[#2]}\fi
  \else\ifcsname u8:\detokenize{#1}\endcsname#1\else{\tiny[#2]}\fi\fi}"""
ESCAPED = {character: f"\\{character}" for character in "&%$#_{}"}
ESCAPED |= {character: f"{{{character}}}" for character in "[]*"}  # which \\ and the rules would take as arguments
ESCAPED |= {
    character: f"\\text{name}{{}}"
    for character, name in zip(
        "\\~^<>|\"'`",
        ["backslash", "asciitilde", "asciicircum", "less", "greater", "bar", "quotedbl", "quotesingle", "asciigrave"],
        strict=True,
    )
}
MATH_NAMES = (
    "alpha beta gamma delta varepsilon epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon "
    "varphi phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega leq geq neq approx infty"
)
ESCAPED |= {
    character: f"$\\{name}$"
    for character, name in zip("αβγδεϵζηθικλμνξπρστυφϕχψωΓΔΘΛΞΠΣΦΨΩ≤≥≠≈∞", MATH_NAMES.split(), strict=True)
}
ESCAPED["\N{MINUS SIGN}"] = "$-$"


def latex_text(text: str) -> str:
    """The text on one line. A document that prints it needs CHARACTER_MACRO."""
    escaped = "".join(map(_character, " ".join(unicodedata.normalize("NFC", text).split())))
    return re.sub(r"([-,])(?=\1)", r"\1\\/", escaped)  # two in a row would become a dash or a quotation mark


def _character(character: str) -> str:
    if character in ESCAPED:
        return ESCAPED[character]
    code = f"{ord(character):04X}"
    if not character.isprintable():
        return rf"{{\tiny[{code}]}}"
    return character if character.isascii() or "À" <= character <= "ÿ" else rf"\canterchar{{{character}}}{{{code}}}"
