"""SB3 callbacks for the `callback` setting. They replace RL Zoo's callbacks of the same names."""

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import TensorBoardOutputFormat


class RawStatisticsCallback(BaseCallback):
    """Logs every training episode's return and length to TensorBoard, where SB3 logs only running means.

    :param verbose: SB3's verbosity level. This callback prints nothing.
    """

    def _on_step(self) -> bool:
        for info in self.locals.get("infos", ()):
            if episode := info.get("episode"):
                values = {"raw/rollouts/episodic_return": episode["r"], "raw/rollouts/episodic_length": episode["l"]}
                for output in self.logger.output_formats:
                    if isinstance(output, TensorBoardOutputFormat):
                        output.write(values, dict.fromkeys(values, ()), self.num_timesteps)
        return True
