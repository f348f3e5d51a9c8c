"""docs/moving-from-zoo.md maps all that scripts use of RL Zoo, and each counterpart that it names exists."""

import ast
import pkgutil
import re

from harness import ROOT, utility, zoo_package

from canter.cli import make_parser
from canter.config.settings import Settings

PAGE = (ROOT / "docs/moving-from-zoo.md").read_text()
MAPPING = PAGE[PAGE.index("## Scripts") : PAGE.index("## Training")] + PAGE[PAGE.index("## Python names") :]
ROWS = re.findall(r"(?m)^\| (`.*?) \| (.*) \|$", MAPPING)
THEIRS, OURS = (
    {name for cell in column for name in re.findall(r"`(.*?)`", cell)} for column in zip(*ROWS, strict=True)
)
HELPERS = ["utils.StoreDict", "utils.get_model_path", "utils.get_callback_list", "train.train", "enjoy.enjoy"]
HELPERS += ["import_envs", "load_from_hub.download_from_hub", "exp_manager.ExperimentManager"]
HELPERS += ["hyperparams_opt.HYPERPARAMS_SAMPLER", "hyperparams_opt.HYPERPARAMS_CONVERTER"]
OF_THE_MANAGER = ["setup_experiment", "learn", "save_trained_model", "create_envs", "hyperparameters_optimization"]
OF_THE_MANAGER += ["is_atari", "default_vec_env_cls"]


def test_every_script_export_wrapper_and_callback_of_the_zoo_has_a_row():
    package = zoo_package()
    sources = {
        ".".join(path.relative_to(package).with_suffix("").parts): path.read_text() for path in package.rglob("*.py")
    }
    names = [*HELPERS, *re.findall(r'(?m)^    "([^_]\w+)",', sources["__init__"])]
    names += [module for module, text in sources.items() if "ArgumentParser(" in text or '"__main__"' in text]
    for module in ("wrappers", "callbacks"):
        names += [f"{module}.{node.name}" for node in ast.parse(sources[module]).body if isinstance(node, ast.ClassDef)]
    assert len(names) > 35
    wanted = {f"rl_zoo3.{name}" for name in names} | {f"ExperimentManager.{name}" for name in OF_THE_MANAGER}
    assert wanted - THEIRS == set()


def test_every_python_counterpart_exists():
    names = [name for name in OURS if re.fullmatch(r"\w+(\.\w+)+", name)]
    assert len(names) > 15
    for name in names:
        owner, _, last = name.rpartition(".")
        found = pkgutil.resolve_name(owner)
        assert hasattr(found, last) or last in found.__annotations__, name


def test_every_command_exists_and_has_its_flag():
    parsers = {parser.prog: parser for parser in utility("flags").commands(make_parser())}
    commands = [name.split() for name in OURS if name.startswith("canter ")]
    assert len(commands) > 10
    for program, command, *flags in commands:
        actions = parsers[f"{program} {command}"]._actions
        known = {word for action in actions for word in (*action.option_strings, *(action.choices or ()))}
        assert set(flags) <= known, command


def test_every_setting_exists():
    cells = [ours for _, ours in ROWS if ours.startswith("The setting")]
    names = {name for cell in cells for name in re.findall(r"`(\w+)`", cell)}
    assert names
    assert names <= Settings.model_fields.keys()


def test_the_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {"__name__": "__main__"})
    assert re.fullmatch(r"\(.*\d.*, .*\d.*\)", capsys.readouterr().out.splitlines()[-1])
