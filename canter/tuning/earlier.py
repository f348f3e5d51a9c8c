"""Lets a stored study go on with the preset that it began with."""

import contextlib
import sys
from collections.abc import Callable

from canter.common.errors import CanterError
from canter.common.wording import worded
from canter.config.earlier_presets import earlier_presets
from canter.training.options import RunPlan
from canter.tuning.definition import Definition
from canter.tuning.options import Search
from canter.tuning.study import stored_definitions


def continued(
    run: RunPlan,
    plan: Callable[..., RunPlan],
    define: Callable[[RunPlan], Definition],
    search: Search,
    keeps_direction: bool,
) -> tuple[RunPlan, Definition]:
    """Return the run and its definition, with an earlier preset if a stored study differs only in that.

    :param plan: Plans the run again, with another `preset`.
    :param keeps_direction: The user gave no direction, so a study that is continued by its name keeps its own.
    """
    wanted = define(run)
    studies = stored_definitions(run.spec, run.outputs.log_folder, search)
    ignored = {"direction"} if search.study_name and keeps_direction else set()
    if any(ignored.issuperset(stored.differences(wanted)) for stored in studies.values()):
        return run, wanted
    for name, stored in reversed(studies.items()):
        for preset in earlier_presets(run.request.preset, run.spec, [stored.entry]):
            with contextlib.suppress(CanterError):  # the command's flags need not fit that preset
                definition = define(earlier := plan(preset=preset))
                if ignored.issuperset(stored.differences(definition)):
                    hint = worded("For today's preset, choose another --study-name.")
                    print(f"The study '{name}' keeps the preset that it began with. {hint}", file=sys.stderr)
                    return earlier, definition
    return run, wanted
