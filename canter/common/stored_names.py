"""Migrates the module paths that stored files hold.

SB3 pickles a policy's class, a buffer's class and the spaces by their module paths, so plain SB3 imports these paths
when it loads a zip. A run's settings may name them too. Classes in these modules must keep their names.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED_MODULES = {
    "canter.algos.a3c": "canter.a3c",
    "canter.algos.a3c.policy": "canter.a3c.policy",
    "canter.algos.beta": "canter.algos.policies.beta",
    "canter.algos.heads": "canter.algos.policies.heads",
    "canter.algos.joint": "canter.algos.policies.joint",
    "canter.algos.layer_norm": "canter.algos.policies.layer_norm",
    "canter.algos.prioritized": "canter.algos.buffers.prioritized",
    "canter.algos.selector": "canter.skills.selector",
    "canter.algos.skill_replay": "canter.skills.replay_buffer",
    "canter.algos.vision": "canter.algos.policies.vision",
    "canter.nesting": "canter.common.spaces",
}


class _MovedModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED_MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MOVED_MODULES[module.__name__])


def resolve_stored_names() -> None:
    """Make an import of a stored path give today's module."""
    sys.meta_path.insert(0, _MovedModules())
