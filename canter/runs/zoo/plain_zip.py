"""Reads a zip that plain SB3 saved, for a run that starts from it. The user says which algorithm and env it is for."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from canter.common.errors import CanterError
from canter.common.reading import Archive, reading
from canter.config.spec import OUR_LAYER_ORDER
from canter.runs.checkpoint import Checkpoint
from canter.runs.zoo.checkpoint import read_zoo_checkpoint
from canter.runs.zoo.layout import ZooLayout


class _WithoutSettings(ZooLayout):
    @property
    def config(self) -> dict[str, Any]:
        return {"policy": None}  # the observations decide

    @property
    def is_from_hub(self) -> bool:
        return False


def read_plain_zip(path: Path, algo: str, env: str, gym_packages: list[str], trust: bool) -> Checkpoint:
    with reading(path), Archive(path) as archive:
        data = json.loads(archive.description("data"))
    # Only VecNormalize sets this in an on-policy model. An off-policy model always has it, so its zip cannot tell.
    if data.get("_last_original_obs") is not None and "buffer_size" not in data:
        raise CanterError(f"{path} was trained with VecNormalize, and its weights mean nothing without the statistics.")
    # RL Zoo's reader takes only ids, and looks for their newer versions.
    checkpoint = read_zoo_checkpoint(path, _WithoutSettings(algo, "CartPole-v1", path.parent, {}), gym_packages, trust)
    return replace(checkpoint, spec=checkpoint.spec.model_copy(update={"env": env, "layer_order": OUR_LAYER_ORDER}))
