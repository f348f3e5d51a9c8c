"""Compares --replace-layers with training from scratch, and prints the table of docs/fine-tuning.md."""

import tempfile
from typing import Any

import numpy as np

import canter

SEEDS, STEPS = (0, 1, 2), (8192, 32_768)
FIVE_TORQUES = {"env_wrapper": {"gymnasium.wrappers.DiscretizeAction": {"bins": 5}}, "use_sde": False}
TASKS: dict[str, dict[str, Any]] = {"Five discrete torques": FIVE_TORQUES, "Two stacked frames": {"frame_stack": 2}}
KEPT = {"Five discrete torques": "mlp_extractor", "Two stacked frames": "mlp_extractor.*.2"}


def train(folder: str, steps: int, seed: int, **settings: Any) -> canter.Run:
    options = {"log_folder": folder, "engine": "jax", "verbose": 0, "eval_freq": STEPS[0], "eval_episodes": 10}
    return canter.train("ppo", "Pendulum-v1", steps, seed=seed, **options | settings)


def returns(run: canter.Run) -> dict[int, float]:
    evaluations = np.load(run.path / "evaluations.npz")
    return dict(zip(evaluations["timesteps"].tolist(), evaluations["results"].mean(axis=1), strict=True))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        agents = [train(folder, 100_000, seed, eval_freq=-1) for seed in SEEDS]
        print("The agents' returns:", ", ".join(f"{[*returns(agent).values()][-1]:,.0f}" for agent in agents))
        print(f"| New task | Start | {' | '.join(f'Return at step {step:,}' for step in STEPS)} |\n|---|---|---|---|")
        for task, settings in TASKS.items():
            starts: dict[str, Any] = {
                "From scratch": None,
                "`--replace-layers`": [],
                f"The same, `freeze:{KEPT[task]}`": KEPT[task],
            }
            for start, freeze in starts.items():
                curves = []
                for seed, agent in zip(SEEDS, agents, strict=True):
                    transfer = (
                        {} if freeze is None else {"trained_agent": agent, "replace_layers": True, "freeze": freeze}
                    )
                    curves.append(returns(train(folder, STEPS[-1], seed, **settings, **transfer)))
                cells = [" / ".join(f"{curve[step]:,.0f}" for curve in curves) for step in STEPS]
                print(f"| {task} | {start} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
