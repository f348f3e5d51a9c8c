"""Writes a model of the user's own class as a zip, through its own `save`, and reads it back.

Where it can, Canter builds the model anew and fills it without unpickling. A class that overrides `load`, or that
pickles its policy as SBX does, goes through its own `load`, which needs trust.
"""

import contextlib
import copy
import io
import json
import tempfile
import weakref
import zipfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import recursive_getattr

from canter.algos.alterations import is_foreign, patched_methods
from canter.algos.own import attributes
from canter.algos.own.pickling import pickle_attributes, unpickle_attributes
from canter.common.errors import CanterError
from canter.common.files import writing
from canter.common.patching import replaced

Members = Mapping[str, bytes]  # of a checkpoint's zip, by name
PICKLED_NAMES, PICKLED, STATE = "canter/pickled.json", "canter/pickled.pkl", "canter/attributes.pth"
FILES = "canter/files/"  # whatever else the class's `save` wrote
MODEL_FILE = "model.zip"
# These describe one call of `learn` in one set of envs, or a resume restores them itself.
OF_ONE_PROCESS = {"_last_obs", "_last_original_obs", "_last_episode_starts", "_last_lstm_states", "action_noise"}
OF_ONE_PROCESS |= {"start_time", "_total_timesteps", "_num_timesteps_at_start", "ep_info_buffer", "ep_success_buffer"}

_AS_BUILT: "weakref.WeakKeyDictionary[BaseAlgorithm, attributes.Layout]" = weakref.WeakKeyDictionary()


class _OnlyPickled:
    """Unpickles as its dict. SB3 also writes a dict's keys as JSON, which fails on the tuples of a table of counts."""

    __slots__ = ("table",)

    def __init__(self, table: dict[Any, Any]) -> None:
        self.table = table

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy, (self.table,)


def loads_itself(model: BaseAlgorithm) -> bool:
    in_members = any(name.partition(".")[0] == "policy" for name in model._get_torch_save_params()[0])
    pickles_policy = "policy" in vars(model) and not (in_members or "policy" in model._excluded_save_params())
    return pickles_policy or is_foreign(type(model).load)


def note_layout(model: BaseAlgorithm) -> None:
    """Call this once the model is built, before anything is loaded into it."""
    if not loads_itself(model):
        _AS_BUILT[model] = attributes.layout_of(model, _not_in_data(model))


def _not_in_data(model: BaseAlgorithm) -> set[str]:
    """Name the attributes that SB3 leaves out of a zip's `data`, and those that only one process needs."""
    in_own_members = {name.partition(".")[0] for names in model._get_torch_save_params() for name in names}
    return {*model._excluded_save_params(), *patched_methods(model), *in_own_members, *OF_ONE_PROCESS}


def parts_of_model(model: BaseAlgorithm) -> dict[attributes.Path, Any]:
    """Return all that `fill_model` may fill, but for the networks that SB3 saves."""
    variables = {(name,): recursive_getattr(model, name) for name in model._get_torch_save_params()[1]}
    return variables | attributes.parts_of(model, _not_in_data(model))


def zip_of_own_model(model: BaseAlgorithm) -> bytes:
    members = _saved_members(model)
    if not loads_itself(model):
        state, names = attributes.capture(model, _AS_BUILT[model], _not_in_data(model))
        torch.save(state, file := io.BytesIO())
        members[STATE] = file.getvalue()
        if names:
            members |= {PICKLED_NAMES: json.dumps(names).encode(), PICKLED: pickle_attributes(model, names)}
    return _zipped(members)


def _saved_members(model: BaseAlgorithm) -> dict[str, bytes]:
    """`save` gets a real path, since an override may add to the zip or write other files beside it."""
    with _scratch_folder() as folder, contextlib.ExitStack() as cleanup:
        for name, value in list(vars(model).items()):
            if isinstance(value, dict) and not all(isinstance(key, str | int | float | None) for key in value):
                cleanup.enter_context(replaced(model, name, _OnlyPickled(value)))
        excluded = {"exclude": patched} if (patched := patched_methods(model)) else {}
        try:
            model.save(str(folder / MODEL_FILE), **excluded)
        except (TypeError, AttributeError) as error:
            raise CanterError(
                f"{type(model).__name__} cannot be saved: {error}. SB3 saves the parts that _get_torch_save_params() "
                "names, and pickles every other attribute that _excluded_save_params() does not."
            ) from error
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    members = {}
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(files.get(MODEL_FILE, b""))) as archive:
        if "data" in archive.namelist():  # it is SB3's zip, so the checkpoint will be one too
            members = {name: archive.read(name) for name in archive.namelist()}
            del files[MODEL_FILE]
    return members | {FILES + name: content for name, content in files.items()}


def call_own_load(model: BaseAlgorithm, members: Members, **changes: Any) -> None:
    """Load the zip with the class's own `load`, which unpickles it. `model` takes on the state of the result.

    :param changes: Attributes that replace the stored ones, as `load` takes them.
    """
    with _scratch_folder() as folder:
        if "data" in members:
            stock = {name: content for name, content in members.items() if not name.startswith("canter/")}
            (folder / MODEL_FILE).write_bytes(_zipped(stock))
        files = {name.removeprefix(FILES): content for name, content in members.items() if name.startswith(FILES)}
        zipfile.ZipFile(io.BytesIO(_zipped(files))).extractall(folder)
        loaded = type(model).load(str(folder / MODEL_FILE), env=model.env, device=model.device, **changes)
    vars(loaded).update({name: vars(model)[name] for name in vars(model).keys() & {"explorers"}})
    model.__dict__ = vars(loaded)  # one dict for both, since the run holds `model`, and its helpers may hold `loaded`


def pickled_attributes(members: Members) -> list[str]:
    return list(map(str, json.loads(members.get(PICKLED_NAMES, b"[]"))))


def fill_model(model: BaseAlgorithm, members: Members, skipped: Collection[attributes.Path] = ()) -> None:
    """Load all of a zip but its policy's weights and the optimisers that SB3 saves, which the caller loads.

    It unpickles any `pickled_attributes`, so the caller checks the user's trust first.

    :param skipped: Attributes, or parts of them, that keep their values.
    """
    state_dicts, variables = model._get_torch_save_params()
    for name in state_dicts:
        part = recursive_getattr(model, name)
        if name != "policy" and f"{name}.pth" in members and not isinstance(part, torch.optim.Optimizer):
            attributes.load_part(part, _tensors(members[f"{name}.pth"]), name)
    saved = _tensors(members["pytorch_variables.pth"]) if "pytorch_variables.pth" in members else {}
    for name in variables:
        if saved.get(name) is not None and (name,) not in skipped:
            recursive_getattr(model, name).data = saved[name].data.to(model.device)
    if STATE in members:
        state = {path: part for path, part in _tensors(members[STATE]).items() if not {path, path[:1]} & {*skipped}}
        attributes.restore(model, state, _not_in_data(model))
    if names := pickled_attributes(members):
        values = unpickle_attributes(model, names, members[PICKLED])
        vars(model).update({name: value for name, value in values.items() if (name,) not in skipped})


def _tensors(content: bytes) -> dict[Any, Any]:
    return dict(torch.load(io.BytesIO(content), map_location="cpu", weights_only=True) or {})


def _zipped(members: Members) -> bytes:
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


@contextlib.contextmanager
def _scratch_folder() -> Iterator[Path]:
    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory(prefix="canter-") as folder:
        yield Path(folder)
