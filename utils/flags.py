"""Writes docs/flags.md from the commands' own parsers."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from canter.cli import make_parser
from canter.common.tables import markdown_text

FILE = Path(__file__).parents[1] / "docs" / "flags.md"
INTRODUCTION = """# Flags

This page has each command's `--help`, and `python utils/flags.py` writes it.
[Commands](commands.md) says what they are for.
"""
UNTITLED = ("positional arguments", "options")


def commands(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    """The parsers that have no subcommands of their own."""
    branches = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    if not branches:
        yield parser
    for branch in branches:
        for child in branch.choices.values():
            yield from commands(child)


def row(parser: argparse.ArgumentParser, action: argparse.Action) -> str:
    formatter = parser._get_formatter()
    value = formatter._format_args(action, formatter._get_default_metavar_for_optional(action))
    usage = f"{', '.join(action.option_strings)} {value if action.nargs != 0 else ''}".strip()
    return f"| `{usage}` | {markdown_text(formatter._get_help_string(action) or '')} |"


def tables(parser: argparse.ArgumentParser) -> dict[str, str]:
    """A Markdown table for each group of flags, by the group's title."""
    rows: dict[str, list[str]] = {}
    for group in parser._action_groups:
        if lines := [row(parser, action) for action in group._group_actions if action.dest != "help"]:
            rows.setdefault("flag" if group.title in UNTITLED else str(group.title), []).extend(lines)
    return {title: "\n".join([f"| {title.capitalize()} | |", "|---|---|", *lines, ""]) for title, lines in rows.items()}


def page() -> str:
    parts = [INTRODUCTION]
    first_in: dict[str, str] = {}  # for each table, the first command that has it
    for parser in commands(make_parser()):
        name = parser.prog.removeprefix("canter ")
        own, shared = [], dict[str, list[str]]()
        for title, table in tables(parser).items():
            if first_in.setdefault(table, name) == name:
                own.append(table)
            else:
                shared.setdefault(first_in[table], []).append(title)
        borrowed = [f"It takes these flags of [{to}](#{to}): {'; '.join(titles)}." for to, titles in shared.items()]
        parts += [f"## {name}\n", " ".join([str(parser.description), *borrowed]) + "\n", *own]
    return "\n".join(parts)


if __name__ == "__main__":
    FILE.write_text(page())
