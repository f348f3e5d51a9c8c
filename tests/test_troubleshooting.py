"""The messages that docs/troubleshooting.md quotes are those that Canter prints."""

import ast
import re

from harness import ROOT

ROWS = re.findall(r"(?m)^\| (.+?) \|", (ROOT / "docs/troubleshooting.md").read_text())
QUOTED = [message for cell in ROWS for message in re.findall(r"`(.+?)`", cell)]


def texts_in(node):
    """Each string but the docstrings, with {} for an f-string's fields."""
    match node:
        case ast.Expr(ast.Constant()):
            pass
        case ast.Constant(str(text)):
            yield text
        case _:
            if isinstance(node, ast.JoinedStr):
                yield "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values)
            for child in ast.iter_child_nodes(node):
                yield from texts_in(child)


def test_each_quoted_message_is_in_the_source():
    files = [*ROOT.glob("canter/**/*.py"), ROOT / "utils/check_install.py"]
    source = "\n".join(text for file in files for text in texts_in(ast.parse(file.read_text())))
    patterns = {message: ".*".join(re.escape(part.strip()) for part in message.split("...")) for message in QUOTED}
    assert len(patterns) > 50
    assert [message for message, pattern in patterns.items() if not re.search(pattern, source)] == []
