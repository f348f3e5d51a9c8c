"""What a spreadsheet does to a CSV file that it saves again: other encodings, delimiters and decimal marks."""

import json
import re
from collections.abc import Iterable

DELIMITERS = ",;\t|"
# The thousands separators that can go with each decimal mark.
THOUSANDS = {mark: re.compile(rf"(?<=\d)[\s'{other}](?=\d{{3}}(?!\d))") for mark, other in {".": ",", ",": "."}.items()}
SWAP_MARKS = str.maketrans(".,", ",.")


def decoded(content: bytes) -> str:
    return content.decode(json.detect_encoding(content), errors="replace")  # which tells UTF-16 from UTF-8


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return "." or ",", or None if commas appear only in numbers such as 1,234, which can be read both ways."""
    has_comma = False
    for cell in cells:
        marks = re.findall(r"[.,]", cell)
        if len(set(marks)) == 2 or (len(marks) == 1 and not re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", cell)):
            return str(marks[-1])
        has_comma |= "," in marks
    return None if has_comma else "."


def plain_number(cell: str, mark: str) -> str:
    """Rewrite a number with this decimal mark as Python writes it."""
    plain = THOUSANDS[mark].sub("", cell).replace("\N{MINUS SIGN}", "-")
    return plain.translate(SWAP_MARKS) if mark == "," else plain
