"""Recognises the folder of an RL Zoo run by its files. Code in such a folder may be a stranger's."""

from pathlib import Path


def zoo_settings_in(run: Path) -> list[Path]:
    """Return the folders with the run's args.yml and config.yml: `<run>/<env>/`, or in a Hub copy the run itself.

    A subfolder that has a zip of its own is a whole Hub copy, and says nothing about the zips beside it.
    """
    inside = [path.parent for path in sorted(run.glob("*/config.yml")) if not any(path.parent.glob("*.zip"))]
    folders = [each for each in (*inside, run) if (each / "config.yml").is_file() and (each / "args.yml").is_file()]
    return folders if any(run.glob("*.zip")) else []
