"""Writes docs/flags.md from the commands' own parsers."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from canter.cli import make_parser
from canter.common.tables import markdown_text

FILE = Path(__file__).parents[1] / "docs" / "flags.md"
INTRODUCTION = """# Flags

Each command's `--help`, as `python utils/flags.py` writes it. [Commands](commands.md) says what they are for.
"""
UNTITLED = ("positional arguments", "options")


def commands(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    """Those that have no subcommands of their own."""
    branches = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    if not branches:
        yield parser
    for branch in branches:
        for child in branch.choices.values():
            yield from commands(child)


def row(parser: argparse.ArgumentParser, action: argparse.Action) -> str:
    value = parser._get_formatter()._format_args(action, action.dest.upper()) if action.nargs != 0 else ""
    usage = f"{', '.join(action.option_strings)} {value}".strip()
    return f"| `{usage}` | {markdown_text(action.help or '')} |"


def tables(parser: argparse.ArgumentParser) -> dict[str, str]:
    """By their groups' titles."""
    rows: dict[str, list[str]] = {}
    for group in parser._action_groups:
        for action in (action for action in group._group_actions if action.dest != "help"):
            rows.setdefault("flag" if group.title in UNTITLED else str(group.title), []).append(row(parser, action))
    return {title: "\n".join([f"| {title.capitalize()} | |", "|---|---|", *lines, ""]) for title, lines in rows.items()}


def page() -> str:
    parts, first_in = [INTRODUCTION], dict[str, str]()
    for parser in commands(make_parser()):
        name, own, shared = parser.prog.removeprefix("canter "), [], dict[str, list[str]]()
        for title, table in tables(parser).items():
            if first_in.setdefault(table, name) == name:
                own.append(table)
            else:
                shared.setdefault(first_in[table], []).append(title)
        borrowed = [
            f"It takes these flags of [{other}](#{other}): {'; '.join(each)}." for other, each in shared.items()
        ]
        parts += [f"## {name}\n", " ".join([str(parser.description), *borrowed]) + "\n", *own]
    return "\n".join(parts)


if __name__ == "__main__":
    FILE.write_text(page())
