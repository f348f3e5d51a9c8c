"""The command that resumes a run, and the flag that any command on it needs."""

from pathlib import Path

from canter.common.shell import command_to_type
from canter.runs.record import Record


def resume_command(folder: Path, record: Record) -> str:
    config = ["-conf", record.python_config] if record.python_config else []
    return command_to_type("train", "--resume", folder, *config, *trust_flag(record))


def trust_flag(record: Record) -> list[str]:
    return ["--trust"] if record.needs_trust else []
