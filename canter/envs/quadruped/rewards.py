"""The quadruped's reward: named terms, each times its weight, summed. Lengths and powers are scaled to the robot."""

import math

from canter.envs.legged.rewards import foot_lift, orientation, penalties
from canter.envs.legged.state import MOTORS, RobotState
from canter.envs.quadruped.commands import Command
from canter.envs.quadruped.setup import Setup

# The errors, in m/s, rad/s and an action, at which those terms are 1/e. Were they negative, falling early would pay.
SPEED_ERROR, TURN_ERROR, ACTION_ERROR = 0.4, 0.6, 0.35
POWER_PER_KG = 2.7  # in W, at which the energy term is -1, as for Aida


def terms(
    setup: Setup,
    state: RobotState,
    command: Command,
    phase: float | None,
    actions: list[float],
    reference: list[float],
    fell: bool,
) -> dict[str, float]:
    """Return each term before its weight.

    :param phase: The gait's, or None while the robot should stand.
    :param actions: This step's action, and then the one before.
    :param reference: The reference trot's action for this step.
    """
    (speed_error, turn_error), action, previous = command.errors(state), actions[:MOTORS], actions[MOTORS : 2 * MOTORS]
    all_down = sum(foot.touching for foot in state.feet) / 2 - 1
    return {
        "speed": math.exp(-speed_error / SPEED_ERROR),
        "turn": math.exp(-turn_error / TURN_ERROR),
        "height": math.exp(-(((state.height / setup.height - 1) / 0.12) ** 2)),
        "orientation": orientation(state),
        "mimic": math.exp(-math.dist(action, reference) / math.sqrt(MOTORS) / ACTION_ERROR),
        "foot_lift": all_down if phase is None else foot_lift(state, phase, 0.6 * setup.step_height),
        **penalties(state, math.dist(action, previous), fell, POWER_PER_KG * setup.anatomy.mass),
    }
