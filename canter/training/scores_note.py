"""The figures that the progress bar shows while a run trains."""

from stable_baselines3.common.base_class import BaseAlgorithm

from canter.agent.evaluation import Evaluation
from canter.common.text import show_score
from canter.runs.record import Record
from canter.training.metrics import recent_mean


class ScoresNote:
    def __init__(self, model: BaseAlgorithm, record: Record) -> None:
        self._model, self._record = model, record
        self._training: float | None = None
        self.last_evaluation: Evaluation | None = None

    def __call__(self) -> str:
        record, last, returns = self._record, self.last_evaluation, []
        if (training := recent_mean(self._model, "r")) is not None:  # ARS forgets its episodes at each update
            self._training = training
        if self._training is not None:
            returns.append(f"training {show_score(self._training)}")
        if last:
            returns.append(f"last eval {show_score(last.mean_return, last.is_cut)}")
        if record.best_score is not None:
            returns.append(f"best eval {show_score(record.best_score, record.best_score_cut)}")
        parts = [f"mean return: {', '.join(returns)}"] if returns else []
        if record.held_out_loss is not None:
            parts.append(f"held-out loss {record.held_out_loss:.3g}")
        return "  ".join(parts)
