"""From what a user asked for, on the command line or in Python, to a study. torch and Optuna are imported late."""

import functools
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from canter.common.errors import CanterError
from canter.common.files import expand_home
from canter.common.wording import worded
from canter.config.callback_objects import with_callbacks_named
from canter.training.options import PathLike, plan_run
from canter.training.pools.jobs import PoolConfig
from canter.tuning.options import Scoring, Search

if TYPE_CHECKING:
    from canter.tuning.tune import TuningResult

MAX_SEEDS = 1000


def start_study(
    overrides: Sequence[tuple[str, Mapping[str, Any]]],
    space: PathLike | Mapping[str, Any] | None = None,
    **options: Any,
) -> "TuningResult":
    """Create or continue a study, and run it to its end.

    :param overrides: Groups of settings for every trial, each with the name of its origin.
    :param space: The search space or its file. The default is the algorithm's own.
    :param options: Those of `STUDY_OPTIONS`, of the pool, and of `plan_run`.
    """
    if any("eval_freq" in settings for _, settings in overrides):
        print(worded("--eval-freq has no effect on trials: --n-evaluations spaces their evaluations."), file=sys.stderr)
    workers = PoolConfig.take(options)
    needs_a_folder = any(map(options.get, ("trained_agent", "init_from", "tensorboard_log")))
    if workers.ray and (needs_a_folder or options.get("vec_env") == "ray"):
        raise CanterError(
            "-i, --init-from, -tb and --vec-env ray do not work in trials on Ray, which share no folder with this one."
        )
    search, scoring = Search.take(options), Scoring.take(options)
    for flag, count in (("--n-seeds", scoring.n_seeds), ("--n-final-seeds", search.n_final_seeds)):
        if count > MAX_SEEDS:
            raise CanterError(f"{flag} should be at most {MAX_SEEDS:,}.")
    named = [(origin, with_callbacks_named(part)) for origin, part in overrides]
    plan = functools.partial(plan_run, overrides=named, **options)
    run = plan()

    from canter.tuning.earlier import continued
    from canter.tuning.tune import define, tune
    from canter.tuning.zoo.trials import refuse_to_continue

    objective = "success_rate" if scoring.objective in ("success", "success-rate") else scoring.objective
    source = space if isinstance(space, Mapping | None) else expand_home(space)
    defined = functools.partial(define, source=source, scoring=scoring.model_copy(update={"objective": objective}))
    refuse_to_continue(search.storage, search.study_name)
    keeps_direction = scoring.direction is None
    return tune(*continued(run, plan, defined, search, keeps_direction), search, workers, keeps_direction)
