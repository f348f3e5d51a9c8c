"""SB3 callbacks for `callback`. They stand in for RL Zoo's."""

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import TensorBoardOutputFormat


class RawStatisticsCallback(BaseCallback):
    """Logs every training episode's return and length to TensorBoard, where SB3 logs only running means."""

    def _on_step(self) -> bool:
        for info in self.locals.get("infos", ()):
            if episode := info.get("episode"):
                self._write(
                    {"raw/rollouts/episodic_return": episode["r"], "raw/rollouts/episodic_length": episode["l"]}
                )
        return True

    def _write(self, values: dict[str, float]) -> None:
        for output in self.logger.output_formats:
            if isinstance(output, TensorBoardOutputFormat):
                output.write(values, dict.fromkeys(values, ()), self.num_timesteps)
