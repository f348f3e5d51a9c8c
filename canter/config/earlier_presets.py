"""Earlier versions of a preset, with which a stored study or benchmark may have begun."""

from collections.abc import Sequence

from canter.config.env_lookup import nearest_version
from canter.config.presets import NO_PRESET, PRESETS, Entry
from canter.config.spec import RunSpec
from canter.config.yaml_file import read_yaml

UNRECORDED = PRESETS / "earlier" / "unrecorded.yml"


def earlier_presets(today: Entry, spec: RunSpec, stored: Sequence[Entry | None]) -> list[Entry]:
    """Return the entries that may have stood in the place of today's, without repeats.

    :param today: The entry that a new run takes.
    :param spec: That run.
    :param stored: The presets that studies, benchmarks or ledgers have recorded. Earlier formats have None.
    """
    if today == NO_PRESET:
        return []
    found: list[Entry] = []
    for entry in [*(_unrecorded(spec) if None in stored else ()), *filter(None, stored)]:
        if _file_of(entry) == _file_of(today) and all(entry.settings != other.settings for other in (today, *found)):
            found.append(entry)
    return found


def _unrecorded(spec: RunSpec) -> list[Entry]:
    """The env's entry in the releases that recorded no presets, and `default`, which it had before it got one."""
    algo = spec.base_algo or spec.algo
    if not (path := PRESETS / f"{algo}.yml").is_file():
        return []
    entries = {"default": read_yaml(path)["default"]} | read_yaml(UNRECORDED).get(algo, {})
    keys = filter(None, [nearest_version(spec.env_id, entries), "default"])
    return [Entry(f"hyperparams/{algo}.yml, {key}", entries[key]) for key in keys]


def _file_of(entry: Entry) -> str:
    return entry.origin.partition(",")[0]
