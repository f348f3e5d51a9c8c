"""Train several algorithms on several envs and seeds, and compare them."""

import argparse
from pathlib import Path

from canter.benchmarking.benchmark import SUITE_OPTIONS, run_benchmark
from canter.benchmarking.references import read_references
from canter.benchmarking.suite import read_suite
from canter.cli import report
from canter.cli.parsing import Integer, add_assignments, add_trust, path
from canter.cli.train_flags import add_engine_arguments, add_worker_arguments, take_overrides
from canter.common.errors import CanterError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = (group := parser.add_argument_group("what to compare")).add_argument
    add("suite", nargs="?", type=path, metavar="SUITE", help="a suite's YAML file or name. The flags override it")
    add("--algos", nargs="+", metavar="ALGO", help="such as td3 sac my_module:MySAC, or some of the suite's methods")
    add("--policies", nargs="+", default=[], metavar="NAME", help="heuristics to compare too, as in eval --policy")
    add("--envs", nargs="+", metavar="ENV", help="ids, or module:factory. With a suite, run only its part for them")
    add("--seeds", nargs="+", type=Integer(0), help="the number of seeds, from 0 on (default: 5), or a list of seeds")
    add("-n", "--n-timesteps", type=Integer(1), help="env steps for every run (default: each preset's)")
    add("--episodes", type=Integer(1), help="fresh episodes to score each run on (default: 20)")
    report.add_comparison_arguments(group)
    add("-o", "--output", type=path, default=Path("results"), metavar="DIR", help="where the runs and the report go")
    add("--ledger", type=path, metavar="FILE", help="add each run's results to this file, and skip runs that it has")
    add("--accept-code-changes", action="store_true", help="reuse earlier results although your modules have changed")
    add("--dry-run", action="store_true", help="list the runs and which of them are done, and train nothing")
    add_trust(group)

    add = (group := parser.add_argument_group("for every run, as in train")).add_argument
    add("-c", "-conf", "--conf-file", type=path, metavar="FILE", help="a YAML or Python config in place of the presets")
    add_assignments(group, "-params", "--hyperparams", help="settings that override the presets, such as gamma:0.9")
    add_assignments(group, "--env-kwargs", help="keyword arguments for the envs")
    add("--gym-packages", nargs="+", metavar="MODULE", help="modules to import, which register your envs")
    add("--eval-freq", type=Integer(-1), help="env steps between evaluations (default: a tenth of the run)")
    add("--eval-episodes", type=Integer(0), help="episodes in each evaluation; 0 for no evaluation")
    add("--save-freq", type=Integer(-1), help="env steps between numbered checkpoints (default: none are saved)")
    add("--save-replay-buffer", action="store_true", help="keep the replay buffer of a run that has finished")
    add("-tb", "--tensorboard-log", type=path, metavar="DIR", help="write TensorBoard logs to DIR/ENV/METHOD/seed_N")
    add("--track", action="store_true", help="log each run to Weights & Biases (W&B)")
    add("--wandb-project-name", default="sb3", metavar="NAME", help="the W&B project")
    add("--wandb-entity", metavar="NAME", help="the W&B user or team")
    add("--wandb-group", metavar="NAME", help="the runs' W&B group (default: one for each method on each env)")
    add("-tags", "--wandb-tags", nargs="+", default=[], metavar="TAG", help="the runs' W&B tags")
    add_engine_arguments(group)
    about = "split steps a run's envs on several cores, and native takes each env's own vector form (default: dummy)"
    add("--vec-env", choices=("dummy", "split", "native"), help=about)
    add("--num-threads", type=Integer(1), help="CPU threads for each run's updates (default: 1)")
    add_worker_arguments(parser)


def run(args: argparse.Namespace) -> int:
    options = dict(vars(args))
    if not args.suite and not ((args.algos or args.policies) and args.envs):
        raise CanterError("name a suite, or give both --algos and --envs.")
    if args.seeds == [0]:
        raise CanterError("--seeds: one number is how many seeds. For seed 0 alone, write --seeds 1.")
    overrides = take_overrides(options)
    options["references"] = args.references and read_references(args.references)
    given = {name: options[name] for name in SUITE_OPTIONS if options[name]}
    if len(args.seeds or ()) == 1:
        given["seeds"] = args.seeds[0]
    suite = read_suite(args.suite, given, args.policies)
    return report.finish(run_benchmark(suite, str(args.suite), overrides, options))
