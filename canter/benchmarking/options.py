"""The options of a benchmark that are not part of its suite."""

from pathlib import Path

from canter.config.options import FilePath, NonNegative, Options


class BenchmarkOptions(Options):
    output: FilePath = Path("results")
    ledger: FilePath | None = None
    conf_file: FilePath | None = None
    accept_code_changes: bool = False
    trust: bool = False
    verbose: NonNegative = 1
    command: str = ""
    dry_run: bool = False
    save_replay_buffer: bool = False
    tensorboard_log: FilePath | None = None
    track: bool = False
    wandb_project_name: str = "sb3"
    wandb_entity: str | None = None
    wandb_group: str | None = None  # the default is each method's name
    wandb_tags: list[str] = []
