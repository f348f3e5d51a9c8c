"""Finds and reads the settings of an RL Zoo run. It does not load torch, so that listing runs is quick."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from canter.common.errors import CanterError
from canter.common.zoo_folders import zoo_settings_in
from canter.config.spec import without_module
from canter.config.yaml_file import read_yaml


def env_name(env: str) -> str:
    """Return an env's id as it appears in file names."""
    return without_module(env).replace("/", "-")


@dataclass(frozen=True)
class ZooLayout:
    algo: str
    env: str
    settings: Path  # the folder of config.yml
    args: dict[str, Any]

    @classmethod
    def find(cls, run: Path, name: str | None = None) -> "ZooLayout | None":
        """Look for the settings in `<run>/<env>/`, or in the run itself, as in a copy of a Hub repository."""
        folders = zoo_settings_in(run)
        if name:
            folders = [folder for folder in folders if folder.name == name] or folders
        if not folders:
            return None
        args = read_mapping(folders[0] / "args.yml")
        if not isinstance(args.get("algo"), str) or not isinstance(args.get("env"), str):
            raise CanterError(f"{folders[0] / 'args.yml'} names no algo and env.")
        # Published runs were renamed when their env got a new version, and args.yml was not always.
        renamed = folders[0] != run and folders[0].name != env_name(args["env"])
        return cls(args["algo"], folders[0].name if renamed else args["env"], folders[0], args)

    @property
    def config(self) -> dict[str, Any]:
        return read_mapping(self.settings / "config.yml")

    @property
    def gym_packages(self) -> list[str]:
        packages = self.args.get("gym_packages") or []
        return [str(name) for name in (packages if isinstance(packages, list) else [packages])]

    @property
    def env_kwargs(self) -> Any:
        """The env's arguments, chosen as RL Zoo's enjoy does: those of the command replace those of the config."""
        if given := self.args.get("env_kwargs") or self.config.get("env_kwargs"):
            return given
        scored_with = (read_yaml(self.settings / "env_kwargs.yml") or {}) if self.is_from_hub else {}
        if isinstance(scored_with, dict):
            scored_with.pop("render_mode", None)  # RL Zoo's push adds it for its video
        return scored_with

    @property
    def is_from_hub(self) -> bool:
        return (self.settings / "env_kwargs.yml").is_file()

    @property
    def statistics(self) -> Path:
        from_hub = self.settings / "vec_normalize.pkl"
        return from_hub if from_hub.is_file() else self.settings / "vecnormalize.pkl"


def read_mapping(path: Path) -> dict[str, Any]:
    content = read_yaml(path)
    if not isinstance(content, dict):
        raise CanterError(f"{path} holds no settings.")
    return content
