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
