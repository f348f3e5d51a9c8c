"""Train several algorithms on several envs and seeds, and compare them."""

import argparse
from pathlib import Path

from canter.cli import report
from canter.cli.parsing import add_assignments, integer, path
from canter.cli.train_flags import take_overrides
from canter.cli.workers import add_worker_arguments, take_workforce
from canter.common.errors import CanterError
from canter.common.files import prepare_output

SUITE_FLAGS = ("algos", "envs", "seeds", "episodes", "score", "gym_packages")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = (group := parser.add_argument_group("what to compare")).add_argument
    add("suite", nargs="?", type=path, metavar="SUITE", help="a suite's YAML file or name; the flags override it")
    add("--algos", nargs="+", metavar="ALGO", help="such as td3 sac")
    add("--policies", nargs="+", default=[], metavar="NAME", help="heuristics to add, named as in eval --policy")
    add("--envs", nargs="+", metavar="ENV", help="Gymnasium ids. With a suite, its part for these")
    add("--seeds", nargs="+", type=integer(0), metavar="N", help="how many, from 0 on (default: 5), or a list of them")
    add("-n", "--n-timesteps", type=integer(1), metavar="N", help="steps for every run (default: each preset's)")
    add("--episodes", type=integer(1), metavar="N", help="fresh episodes to score each run on (default: 20)")
    report.add_score(group)
    add(
        "-o",
        "--output",
        type=path,
        default=Path("results"),
        metavar="DIR",
        help="for the runs and the report (default: results)",
    )
    add("--ledger", type=path, metavar="FILE", help="keep each run's figures here, and train no run that it holds")
    add("--accept-code-changes", action="store_true", help="reuse earlier results although your modules changed since")

    add = (group := parser.add_argument_group("for every run, as in train")).add_argument
    add("-c", "-conf", "--conf-file", type=path, metavar="FILE", help="a config in place of the presets")
    add_assignments(group, "-params", "--hyperparams", help="settings laid over the presets")
    add_assignments(group, "--env-kwargs", help="arguments for the envs")
    add("--gym-packages", nargs="+", metavar="MODULE", help="modules that register your envs")
    add("--eval-freq", type=integer(-1), metavar="N", help="steps between evaluations (default: a tenth of the run)")
    add("--eval-episodes", type=integer(0), metavar="N", help="episodes in each evaluation; 0 for none")
    add("--engine", choices=("auto", "jax", "sb3"), default="auto", help="what runs the updates (default: auto)")
    add("--device", default="auto", help="cpu, cuda, ... (default: auto)")
    add("--num-threads", type=integer(1), metavar="N", help="for each run's updates (default: 1)")
    add_worker_arguments(parser)


def run(args: argparse.Namespace) -> int:
    options = dict(vars(args))
    if not args.suite and not ((args.algos or args.policies) and args.envs):
        raise CanterError("name a suite, or give both --algos and --envs.")
    workforce, overrides = take_workforce(options), take_overrides(options)
    given = {name: options[name] for name in SUITE_FLAGS if options[name]}
    if len(args.seeds or ()) == 1:
        given["seeds"] = args.seeds[0]

    from canter.benchmarking.cells import cells_of
    from canter.benchmarking.ledger import Ledger
    from canter.benchmarking.running import train_cells
    from canter.benchmarking.suite import read_suite

    suite = read_suite(args.suite, given, args.policies)
    if workforce.ray and any(method.needs for method in suite.algos):
        raise CanterError("data_from and init_from do not work on Ray, whose workers share no folder with this one.")
    if args.ledger and any(method.needs for method in suite.algos):
        raise CanterError("data_from and init_from need agents, and a ledger keeps only figures. Leave --ledger out.")
    computing = {name: options[name] for name in ("engine", "device", "num_threads")}
    cells = cells_of(suite, str(args.suite), overrides, args.conf_file, **computing)
    if any(cell.spec.single_env for cell in cells) and (workforce.n_jobs or 1) > 1 and not workforce.ray:
        raise CanterError("single_env allows one env, so --n-jobs must be 1.")
    cells = [cell._replace(python_config=workforce.config_for_workers(cell.python_config)) for cell in cells]
    ledger = args.ledger and Ledger(args.ledger)
    if ledger:
        prepare_output(args.ledger)
    with report.output_folder(args.output), workforce.pool(len(cells), [cell.code for cell in cells]) as pool:
        print(f"Runs: {len(cells)}, {pool.size} at a time, in {args.output / 'runs'}", flush=True)
        comparison = train_cells(cells, suite, pool, args.output, args.command, ledger, args.accept_code_changes)
        return report.finish(comparison, pool, args.output)
