"""RL Zoo's own preset for an env, which gives a trial the settings that its study did not search."""

import re

from canter.config.presets import PRESETS, Entry
from canter.config.spec import without_module
from canter.config.yaml_file import read_yaml

MARKED_ZOO = r"(?m)^(\S+):.*  # \w+, zoo$"  # the key of an entry in Canter's presets that has the Zoo's values


def zoo_preset(algo: str, env: str, family: str | None) -> Entry:
    """The env's entry, or else its family's, or else `default`. Unlike Canter, the Zoo takes no other version's."""
    path = PRESETS / f"{algo}.yml"
    ours = read_yaml(path)
    entries = {key: ours[key] for key in re.findall(MARKED_ZOO, path.read_text(encoding="utf-8"))}
    entries |= read_yaml(PRESETS / "zoo" / "replaced.yml").get(algo, {})
    key = next(key for key in (without_module(env), family, "default") if key in entries)
    return Entry(f"RL Zoo's {algo}.yml, {key}", entries[key])
