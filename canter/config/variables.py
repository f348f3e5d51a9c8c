"""Expands `${NAME}` in a YAML file that the user passes. What a run stores is never expanded."""

import os
import re
from typing import Any

from canter.common.errors import CanterError, is_secret_name
from canter.config.credentials import to_hide
from canter.config.expressions import WORDS
from canter.config.values import as_typed_number, parse_value

VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")  # $${NAME} is the text ${NAME}
# As numbers, 007 and 1.10 would lose digits. They stay text, unless their parameter wants a number.
PADDED = re.compile(r"0\d+|\d+\.\d+0")


def with_variables(value: Any, origin: str, key: str = "") -> Any:
    """Replace each variable by its value. One that is a whole value may become a number or a boolean.

    :param origin: The file, for error messages.
    :param key: The key above `value`, which may mark it as a secret.
    """

    def read(match: re.Match[str]) -> str:
        if not match[1] and match[2] not in os.environ:
            raise CanterError(f"{origin}: {key}: the environment variable {match[2]} is not set.")
        return match[0][1:] if match[1] else os.environ[match[2]]

    if type(value) is dict:
        return {name: with_variables(part, origin, str(name)) for name, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(with_variables(part, origin, key) for part in value)
    if type(value) is not str or not VARIABLE.search(value):
        return value
    names = [match[2] for match in VARIABLE.finditer(value) if not match[1]]
    if names and value.lstrip().startswith(("dict(", "{")):  # RL Zoo's form of a mapping
        return with_variables(parse_value(value), origin, key)
    text = VARIABLE.sub(read, value)
    if is_secret_name(key):
        return text
    if any(map(is_secret_name, names)):
        return to_hide(text)
    if names and VARIABLE.fullmatch(value) and not PADDED.fullmatch(text):
        return WORDS.get(text.lower(), as_typed_number(text))
    return text
