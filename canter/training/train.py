"""`train(spec)`: the one path that every run takes."""

import contextlib
import math
import shutil
from collections.abc import Sequence
from pathlib import Path

from stable_baselines3.common.callbacks import BaseCallback

from canter.common.processes import exits_as_errors, outliving_the_terminal
from canter.config.spec import RunSpec
from canter.runs.logs import open_logs
from canter.runs.record import Record
from canter.runs.search import open_checkpoint
from canter.runs.zoo import side_files
from canter.training.callback import TrainingCallback
from canter.training.hand_over import hand_over
from canter.training.logger import open_logger, plan_reporting
from canter.training.outputs import Outputs
from canter.training.recording import mark_dataset
from canter.training.session import Outcome, run_session
from canter.training.setup.assemble import assemble
from canter.training.signals import stop_requests
from canter.training.warm_start import warm_start
from canter.vec_env.time_limits import candidate_limit, has_time_limit


def train(
    spec: RunSpec,
    outputs: Outputs,
    live_callbacks: Sequence[BaseCallback] = (),
    trust: bool = False,
    origin: str | None = None,
) -> Outcome:
    """A run's folder stays only once everything in the spec has been seen to work. `origin` names its preset."""
    outputs.check()
    with outliving_the_terminal(), exits_as_errors(), contextlib.ExitStack() as cleanup:
        rig = assemble(
            spec, live_callbacks, cleanup, outputs.record_folder, outputs.recording, bool(spec.trained_agent)
        )
        spec, notes = rig.spec, [rig.explanation]
        if origin:
            notes.insert(0, f"Settings: {origin}")
        if math.isfinite(limit := candidate_limit(spec)) and not has_time_limit(rig.eval_envs[0]):
            notes.append(f"The env has no time limit, so a candidate's episode is truncated after {limit:,} steps.")
        if spec.trained_agent:
            source = open_checkpoint(Path(spec.trained_agent), None, spec.gym_packages, trust)
            notes.append(f"Starting from the {', '.join(warm_start(rig.model, spec, source))} of {spec.trained_agent}")
        if spec.init_from:
            source = open_checkpoint(Path(spec.init_from), None, spec.gym_packages, trust)
            carried = hand_over(rig.model, spec, rig.eval_envs[0], source)
            notes.append(f"Starting from the {', '.join(carried)} of {spec.init_from}")

        stop = cleanup.enter_context(stop_requests())
        run = cleanup.enter_context(outputs.new_run_folder(spec))
        try:
            reporting = plan_reporting(outputs, spec)
            rig.model.set_logger(cleanup.enter_context(open_logger(reporting, outputs.verbose, spec, run)))
            given = {"python_config": outputs.python_config, "has_callback_objects": bool(live_callbacks)}
            record = Record.start(spec, live_callbacks, command=outputs.command, reporting=reporting, **given)
            supervisor = TrainingCallback(rig, run, record, outputs, stop)
            open_logs(run, rig.model.env)
            mark_dataset(record)
            supervisor.save_resume_checkpoint()  # it writes run.json after the point, so every run has one
        except BaseException:
            if not run.record.exists():
                shutil.rmtree(run.path, ignore_errors=True)
            raise
        side_files.write_settings(run, spec, outputs.command)
        outputs.say(
            f"Training {spec.algo} on {spec.env_id} for {spec.n_timesteps:,} steps, seed {spec.seed}, in {run.path}",
            *notes,
        )
        return run_session(supervisor)
