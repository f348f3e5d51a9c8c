"""Digests of the user's modules and objects that a run depends on. They are equal in any process, folder or machine."""

import contextlib
import functools
import hashlib
import importlib.util
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from canter.common.text import strings_in
from canter.config import objects, registrations
from canter.config.aliases import resolve_alias
from canter.config.env_forms import is_env
from canter.config.fingerprints import SCRIPTS, Fingerprint, fingerprint
from canter.config.skills import PackedSkills
from canter.config.sources import Source, own_files, read_source
from canter.config.spec import RunSpec, without_module

CONFIG = "the Python config"  # its key in the digests, since its module name depends on the working folder
Digests = dict[str, str]  # by module, or by the name of an object that has none, such as a script's class

_read: Callable[[Path], Source] = read_source
_read_once = functools.cache(read_source)


def cache_sources() -> None:
    """Read each file only once from now on. A worker keeps its imported modules even if their files change."""
    global _read
    _read = _read_once


class Code(NamedTuple):
    """The digest and the file of each of the user's modules."""

    digests: Digests
    files: dict[str, Path]

    @property
    def digest(self) -> str:
        return digest_of(self.digests)

    def is_untouched_since(self, moment: datetime) -> bool:
        """Check the files' times, for old results that have no digests. Copying or moving a file counts as a touch."""
        statuses = [file.stat() for file in self.files.values()]
        has_only_files = self.digests.keys() <= self.files.keys()
        return has_only_files and all(max(status.st_mtime, status.st_ctime) < moment.timestamp() for status in statuses)


def digest_of(digests: Mapping[str, str]) -> str:
    """Combine the modules' digests into one, which is empty if none of the code is the user's."""
    return hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()[:16] if digests else ""


def changed_modules(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return sorted(name for name in {*before, *now} if before.get(name) != now.get(name))


def edited_modules(digests: Mapping[str, str], python_config: str | None = None) -> list[str]:
    """Return the modules of `digests` that exist here with other contents. Nothing is imported."""
    found = {name: file for name in digests for module, file in own_files(name) if module == name}
    now = {name: _read(file).digest for name, file in found.items()}
    if config := _file_of_config(python_config):
        now[CONFIG] = read_source(config).digest
    return [name for name, digest in digests.items() if now.get(name, digest) != digest]


def own_code(specs: Iterable[RunSpec], python_config: str | None = None, others: Sequence[object] = ()) -> Code:
    """Find the user's code that these runs depend on. This imports it, so check a stored spec's trust first.

    :param python_config: The path or module name of the runs' Python config.
    :param others: Callback objects, and heuristic policies as `module:function`.
    """
    names = _imported(name for each in others for name in _modules_of(each))
    arguments: list[str] = []
    settings: list[object] = [others]
    for spec in specs:
        calls = [*spec.env_wrapper, *spec.vec_env_wrapper, *spec.callback]
        envs = [env for env in (spec.env, spec.eval_env) if env]
        envs = [env for env in envs if not objects.is_local(env)]
        settings.append(spec.model_dump(exclude={"skills", "encoder"}))
        names += _imported([*spec.gym_packages, *(env.rpartition(":")[0] for env in envs)])
        names += _imported(name for env in envs for name in _modules_of_env(env))
        names += _imported(_names_in([spec.algo, spec.policy, [call.path for call in calls]]))
        names += _names_in(spec.hyperparams)
        if spec.skills:
            names += names_in_skills(spec.skills, ("function", "aim", "observation", "action", "stop", "success"))
            names += _imported(_names_in(spec.skills.definition.score))
        arguments += strings_in([spec.env_kwargs, spec.eval_env_kwargs, [call.kwargs for call in calls]])
    local = _fingerprints(settings, [type(each) for each in others if type(each).__module__ in SCRIPTS])
    for each in local.values():
        names += [*each.modules, *(name for env in each.env_ids for name in _modules_of_env(env))]
    code = code_of([*names, *_names_in(arguments)], python_config, arguments)
    digests: Digests = {}
    for name, each in sorted(local.items()):  # an edited lambda keeps its key, and two lambdas share one
        key, _, in_the_name = name.replace("__main__:", "__main__.").partition("#")
        digests[key] = "+".join(filter(None, [digests.get(key), in_the_name or each.digest]))
    return Code(dict(sorted((code.digests | digests).items())), code.files)


def changed_in_the_script(spec: RunSpec, before: Mapping[str, str]) -> list[str]:
    """Name what makes a run's env in this script or notebook, and is no longer what the run trained with.

    :param before: The digests that the run recorded.
    """
    settings = spec.model_dump(include={"env", "eval_env", "env_kwargs", "eval_env_kwargs", "env_wrapper"})
    changed = []
    for name, now in _fingerprints(settings, ()).items():
        key, _, in_the_name = name.replace("__main__:", "__main__.").partition("#")
        if now.digest not in ("", in_the_name or before.get(key, now.digest)) and not _is_live_env(name):
            changed.append(objects.label_of(name))
    return changed


def _is_live_env(name: str) -> bool:
    """An env object's state changes with every step."""
    return objects.is_local(name) and is_env(objects.find_object(name))


def _fingerprints(settings: object, classes: Sequence[type]) -> dict[str, Fingerprint]:
    """Digest what a run takes from a script or a notebook, so that an edit elsewhere in it changes nothing."""
    found = {f"__main__:{each.__qualname__}": fingerprint(each) for each in classes}
    for name in objects.local_names_in(settings):
        if objects.has_object(name):
            found[name.replace("__main__.", "__main__:", 1)] = objects.fingerprint_of(name)
        elif "#" in name:
            found[name] = Fingerprint("", ())
    pending = [*strings_in(settings), *(env for each in found.values() for env in each.env_ids)]
    while pending:
        env = without_module(pending.pop())
        if (key := f"gym.register({env})") not in found and (registration := registrations.fingerprint_of(env)):
            found[key] = registration
            pending += registration.env_ids
    return found


def names_in_skills(skills: PackedSkills, roles: Sequence[str]) -> list[str]:
    """Return the modules of the skills' functions in `roles`, such as `stop`, and their agents' classes."""
    functions = [getattr(skill, role) for skill in skills.definition.skills.values() for role in roles]
    specs: list[Any] = [agent["spec"] for agent in skills.agents.values()]
    classes = [spec.get(name) for spec in specs for name in ("policy", "hyperparams", "vec_env_wrapper")]
    return [*_imported(_names_in(functions)), *_names_in(classes)]


def code_of(names: Iterable[str], python_config: str | None = None, arguments: Sequence[str] = ()) -> Code:
    """Find the user's modules among the dotted `names`, and all of the user's modules that they import.

    A module that imports by a computed name is assumed to import its whole package, and every module that its strings
    or the run's `arguments` name.
    """
    code = Code({}, {})
    pending = list(names)
    if config := _file_of_config(python_config):
        source = read_source(config)  # never cached, since each job runs it again
        if not source.is_data:  # the spec already captures a config that is only data
            code.digests[CONFIG], code.files[CONFIG] = source.digest, config
        pending += _imported_by(source, "", config, arguments)
    while pending:
        for name, file in own_files(pending.pop()):
            if name not in code.files and name not in SCRIPTS and file != code.files.get(CONFIG):
                source = _read(file)
                code.digests[name], code.files[name] = source.digest, file
                package = name if file.stem == "__init__" else name.rpartition(".")[0]
                pending += _imported_by(source, package, file, arguments)
    return Code(dict(sorted(code.digests.items())), code.files)


def _file_of_config(name: str | None) -> Path | None:
    if name and name.lower().endswith(".py"):
        return Path(name).resolve() if Path(name).is_file() else None
    return dict(own_files(name)).get(name) if name else None


def _imported_by(source: Source, package: str, file: Path, arguments: Sequence[str]) -> Iterator[str]:
    for name in source.imports:
        with contextlib.suppress(ImportError):  # a relative import outside any package
            yield importlib.util.resolve_name(name, package)
    for env in source.env_ids:
        yield from _modules_of_env(env)
    if source.texts is not None:
        yield from (text.partition(":")[0].strip(".") for text in (*source.texts, *arguments))
        for sibling in file.parent.rglob("*.py") if package else ():
            yield ".".join([package, *sibling.relative_to(file.parent).with_suffix("").parts]).removesuffix(".__init__")


def _modules_of_env(env: str) -> Iterator[str]:
    yield env.rpartition(":")[0]
    if registration := gym.registry.get(without_module(env)):
        wrappers = (each.entry_point for each in registration.additional_wrappers)
        for creator in (registration.entry_point, registration.vector_entry_point, *wrappers):
            yield from _modules_of(creator)


def _imported(names: Iterable[str]) -> list[str]:
    """Import the user's modules among `names`, as a run would. One may register an env, or extend `sys.path`."""
    names = list(names)
    for module, _ in (found for name in names for found in own_files(name)):
        with contextlib.suppress(Exception):  # the run will report the error
            importlib.import_module(module)
    return names


def _names_in(settings: object) -> list[str]:
    """Return the strings that could name a class or a function, as `module.Class` or `module:function`."""
    texts = (text for text in strings_in(settings) if re.fullmatch(r"\w+([.:]\w+)+", text))
    return [resolve_alias(text).partition(":")[0] for text in texts]


def _modules_of(thing: object) -> list[str]:
    if isinstance(thing, str):
        return [thing.partition(":")[0]] if ":" in thing else []
    if isinstance(thing, functools.partial):
        return _modules_of(thing.func)
    return [module] if isinstance(module := getattr(thing, "__module__", None), str) else []
