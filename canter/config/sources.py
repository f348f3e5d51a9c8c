"""Finds the files of the user's own modules, and reads what they import. Nothing here imports them."""

import ast
import functools
import hashlib
import importlib.metadata
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
CANTER = Path(__file__).resolve().parents[1]
INSTALLED_IN = {"site-packages", "dist-packages"}
COMPUTED = "*"  # stands for an id that is not written out
IMPORTING_CALLS = {"import_module", "__import__", "load_env_creator", "resolve_name", "iter_modules", "walk_packages"}


class Source(NamedTuple):
    digest: str
    imports: list[str]  # dotted names, not all of which are modules. Relative ones start with dots.
    env_ids: list[str]  # those that it passes to `make` or `make_vec`
    texts: list[str] | None  # its strings, if it imports by a name that it computes
    is_data: bool = False  # whether it only imports, and assigns constant values
    registered: Sequence[str] = ()  # the ids that it passes to Gymnasium's `register`, or COMPUTED


def own_files(name: str) -> Iterator[tuple[str, Path]]:
    """Yield the name and file of each of the user's modules that importing `name` would run, packages first."""
    parts = name.split(".")
    search: list[str] = []
    for count, part in enumerate(parts, 1):
        module_name = ".".join(parts[:count])
        if not part.isidentifier() or (count > 1 and not search):
            return
        if module := sys.modules.get(module_name):
            file, search = getattr(module, "__file__", None), list(getattr(module, "__path__", ()))
        elif found := PathFinder.find_spec(part, search) if search else importlib.util.find_spec(part):
            file = found.origin if found.has_location else None
            # A namespace package's own list would search sys.path anew.
            inside = [str(Path(folder, part)) for folder in search] if not file else []
            search = inside or list(found.submodule_search_locations or ())
        else:
            return
        if file:
            path = Path(file).resolve()
            if not (path.is_file() and _is_own(path, count if path.stem == "__init__" else count - 1)):
                return
            yield module_name, path


def _is_own(file: Path, depth: int) -> bool:
    """Whether a file, `depth` packages deep, is the user's. What pip installed from a local folder counts too."""
    if file.is_relative_to(CANTER):
        return False
    root = file.parents[min(depth, len(file.parents) - 1)]
    is_published = _installed(root).get(file.relative_to(root).parts[0])
    if is_published is None:
        return not (file.is_relative_to(STANDARD_LIBRARY) or INSTALLED_IN & set(file.parts))
    return not is_published


@functools.cache
def _installed(root: Path) -> dict[str, bool]:
    """Map the top-level names in a folder of `sys.path` to whether they come from a published package."""
    names: dict[str, bool] = {}
    for folder in root.glob("*.dist-info"):
        package = importlib.metadata.PathDistribution(folder)
        is_published = not _is_from_a_folder(package)
        if not (is_published and root.name in INSTALLED_IN):  # `_is_own` assumes that, and RECORD is long
            lines = (package.read_text("RECORD") or "").splitlines()
            names |= {line.partition(",")[0].partition("/")[0]: is_published for line in lines}
    return names


def _is_from_a_folder(package: importlib.metadata.Distribution) -> bool:
    """Whether pip installed it from a local folder. Conda's packages and compiled libraries do not count."""
    origin, installer, wheel = (package.read_text(name) or "" for name in ("direct_url.json", "INSTALLER", "WHEEL"))
    return '"dir_info"' in origin and "conda" not in installer and "Root-Is-Purelib: false" not in wheel


def read_source(file: Path) -> Source:
    content = file.read_bytes()
    if file.suffix.lower() != ".py":  # compiled
        return Source(_digest(content), [], [], None)
    return parse_source(content.replace(b"\r\n", b"\n"))  # so that the digest does not depend on line endings


@functools.lru_cache(1024)
def parse_source(content: bytes) -> Source:
    """Parse a module. Imports inside functions count too, so the result does not depend on what has run so far."""
    try:
        nodes = list(ast.walk(ast.parse(content)))
    except (SyntaxError, ValueError):  # importing it will report the error
        nodes = []
    imports, env_ids, registered, computes_names = [], [], [], False
    for node in nodes:
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = "." * node.level + (f"{node.module}." if node.module else "")
            imports += [start + alias.name for alias in node.names]
        elif isinstance(node, ast.Call):
            called = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
            computes_names |= called in IMPORTING_CALLS
            ids = _strings([*node.args[:1], *(each.value for each in node.keywords if each.arg == "id")])
            if called in ("make", "make_vec"):
                env_ids += ids
            elif called == "register" and (node.keywords or len(node.args) > 1):  # unlike `atexit.register(close)`
                registered += ids or [COMPUTED]
    texts = _strings(nodes) if computes_names else None
    return Source(_digest(content), imports, env_ids, texts, bool(nodes) and all(map(_is_data, nodes)), registered)


def _is_data(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and node.func.id in ("dict", "int", "float")
    if isinstance(node, ast.Attribute | ast.Subscript):
        return isinstance(node.ctx, ast.Load)
    if isinstance(node, ast.stmt):
        return isinstance(node, ast.Import | ast.ImportFrom | ast.Assign | ast.AnnAssign | ast.Expr)
    return not isinstance(node, ast.Lambda)


def _strings(nodes: list[ast.AST]) -> list[str]:
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
