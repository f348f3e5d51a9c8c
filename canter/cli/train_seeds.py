"""`canter train --seeds`: the command that repeats each seed, and what to do once they have ended."""

import itertools
import shlex
import sys
from collections.abc import Sequence
from typing import Any

from canter.cli.parsing import note
from canter.cli.train_flags import take_overrides
from canter.common.errors import HIDDEN
from canter.common.processes.terminal import join_for_shell
from canter.common.shell import command_to_type
from canter.training.next_commands import resume_command, trust_flag
from canter.training.seeds.running import SeedRun
from canter.training.seeds.start import seed_list, train_seeds
from canter.training.seeds.summary import failures_of, summary_of


def run(numbers: list[int], n_jobs: int | None, options: dict[str, Any]) -> int:
    """Train the seeds that `--seeds` gave, with the other `options` of `canter train`. Returns the exit status."""
    seeds, command = seed_list(numbers[0] if len(numbers) == 1 else numbers), options["command"]
    overrides = take_overrides(options)

    def command_of(seed: int, threads: int | None) -> str:
        return with_seeds(command, ["--seed", seed, *(["--num-threads", threads] if threads else [])])

    runs, signal = train_seeds(seeds, n_jobs, overrides, command_of, **options)
    is_complete = all(each.status == "finished" for each in runs)
    if options["verbose"] or not is_complete:
        print(*summary_of(runs), *_what_next(runs, command, n_jobs), sep="\n", flush=True)
    if failures := failures_of(runs):
        note(f"error: {failures}")
    return 0 if is_complete else 128 + signal if signal else 1


def with_seeds(command: str, flags: Sequence[object]) -> str:
    """The command with `flags` in place of --seeds and --n-jobs."""
    is_posix = sys.platform != "win32"  # on Windows the words keep their quotes
    kept, is_dropped = [], False
    for word in shlex.split(command, posix=is_posix):
        if word.startswith("-") and not word[1:2].isdigit():
            name = word.partition("=")[0]
            is_dropped = name == "--seeds" or (name.startswith("--n-j") and "--n-jobs".startswith(name))
        if not is_dropped:
            kept.append(word)
    return f"{shlex.join(kept) if is_posix else ' '.join(kept)} {join_for_shell(flags)}"


def _what_next(runs: Sequence[SeedRun], command: str, n_jobs: int | None) -> list[str]:
    lines = [
        resume_command(each.folder, each.record)
        for each in runs
        if each.folder and each.record and each.status in ("interrupted", "failed")
    ]
    waiting = [each for each in runs if not each.folder]
    if len(waiting) == 1:  # after --seeds, one number would be how many
        lines.append(_as_typed(waiting[0].outputs.command))
    elif waiting:
        flags = itertools.chain(["--seeds"], (each.seed for each in waiting), ["--n-jobs", n_jobs] if n_jobs else [])
        lines.append(_as_typed(with_seeds(command, list(flags))))
    secrets = f" (give the secrets again, which show as {HIDDEN})" if HIDDEN in command else ""
    lines = [f"To go on{secrets}:", *(f"  {line}" for line in lines)] if lines else []
    if finished := next((each for each in runs if each.status == "finished"), None):
        assert finished.folder is not None
        assert finished.record is not None
        lines.append(f"Next: {command_to_type('plot', finished.folder.parent)}")
        lines.append(f"  or: {command_to_type('enjoy', finished.folder, '--gif', *trust_flag(finished.record))}")
    return lines


def _as_typed(command: str) -> str:
    return command_to_type("train") + command.removeprefix("canter train")
