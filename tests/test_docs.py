import re
import shlex

import pytest
from harness import ROOT, utility

from canter.cli import make_parser
from canter.cli.train_flags import take_overrides
from canter.config.request import Request

MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *MANUAL]
PROGRAMS = {"canter": [], "python train.py": ["train"], "python enjoy.py": ["enjoy"]}
OF_OTHER_PROGRAMS = {"--help", "--requeue", "--time", "--signal", "--open-mode"}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def commands_in(page):
    """In shell blocks. Inline ones may be parts of commands."""
    lines = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).splitlines()
    for line in map(str.strip, lines):
        for program, start in PROGRAMS.items():
            if line.startswith(f"{program} "):
                words = shlex.split(line.removeprefix(program), comments=True)
                yield start + [word for word in words if word not in ("...", "&")]


def anchors_in(page):
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.+)", text)}


def test_there_are_commands_to_check():
    assert sum(len(list(commands_in(page))) for page in PAGES) > 50


@each_page
def test_every_command_parses_and_its_settings_exist(page):
    from canter.algos.arguments import constructor_arguments

    for words in commands_in(page):
        args = make_parser().parse_args(words)
        named = f"{getattr(args, 'algo', '')} {getattr(args, 'env', '')}"  # module:Name is the reader's own code
        if args.command in ("train", "tune") and args.env and "Crawler" not in args.env and ":" not in named:
            request = Request(args.algo, args.env, is_encoded=bool(args.vae_path))
            for origin, settings in take_overrides(vars(args)):
                request.override(origin, settings)
            constructor_arguments(request.spec())


@each_page
def test_every_flag_and_file_that_is_named_exists(page):
    commands = utility("flags").commands(make_parser())
    known = {flag for command in commands for action in command._actions for flag in action.option_strings}
    code = re.findall(r"`([^`\n]+)`", page.read_text())
    named = {flag for text in code if "utils/" not in text for flag in re.findall(r"(?<![\w-])--[a-z][a-z-]+", text)}
    assert named - known - OF_OTHER_PROGRAMS == set()
    files = re.findall(r"\b(?:utils|hyperparams|canter|tests)/[\w/-]+\.(?:py|yml)", page.read_text())
    assert [file for file in files if not (ROOT / file).exists()] == []
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
    assert set(re.findall(r"(?m)(?:`|^)make ([\w-]+)(?:`| +#)", page.read_text())) <= set(targets)


@each_page
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors_in(target)


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\| \[.*?\]\(docs/(.*?)\)", PAGES[0].read_text())) == {page.name for page in MANUAL}


def test_the_flag_reference_is_current_and_explains_every_flag():
    reference = utility("flags").page()
    assert (ROOT / "docs/flags.md").read_text() == reference, "run: python utils/flags.py"
    assert re.findall(r".*` \|  \|", reference) == []


def test_the_results_and_the_presets_marks_follow_from_the_ledger():
    for path, text in utility("results").files().items():
        assert path.read_text() == text, "run: python utils/results.py"
