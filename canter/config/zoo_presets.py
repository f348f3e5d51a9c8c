"""RL Zoo's own presets, for `-conf zoo` and for the trials of the Zoo's studies."""

import re
from pathlib import Path

from canter.common.errors import CanterError
from canter.config.presets import PRESETS, Entry, Presets
from canter.config.spec import without_module
from canter.config.yaml_file import read_yaml

ZOO_CONFIG = Path("zoo")
MARKED_ZOO = r"(?m)^(\S+):.*  # \w+, zoo$"  # the key of an entry in Canter's presets that has the Zoo's values
ZOO_ALGOS = ("a2c", "ars", "crossq", "ddpg", "dqn", "ppo", "ppo_lstm", "qrdqn", "sac", "td3", "tqc", "trpo")


def is_zoo_config(conf_file: Path | None) -> bool:
    """Whether `-conf` asks for the Zoo's presets. A file of that name is the user's, but a folder of agents is not."""
    return conf_file == ZOO_CONFIG and not ZOO_CONFIG.is_file()


def zoo_presets(algo: str) -> Presets:
    if algo not in ZOO_ALGOS:
        raise CanterError(f"-conf zoo: RL Zoo has no presets for {algo}. It has them for {', '.join(ZOO_ALGOS)}.")
    path = PRESETS / f"{algo}.yml"
    ours = read_yaml(path)
    entries = {key: ours[key] for key in re.findall(MARKED_ZOO, path.read_text(encoding="utf-8"))}
    entries |= read_yaml(PRESETS / "zoo" / "replaced.yml").get(algo, {})
    return Presets(f"RL Zoo's {algo}.yml", entries, is_shipped=True)


def zoo_preset(algo: str, env: str, family: str | None) -> Entry:
    """The entry that the Zoo itself would take. Unlike Canter, it takes no other version's."""
    presets = zoo_presets(algo)
    key = next(key for key in (without_module(env), family, "default") if key in presets.entries)
    return Entry(f"{presets.name}, {key}", presets.entries[key])
