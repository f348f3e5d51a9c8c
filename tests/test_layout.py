"""tests/ mirrors canter/, and `make test-quick` keeps up with both."""

from harness import ROOT

PACKAGES = {path.parent.name for path in ROOT.glob("canter/*/__init__.py")}
QUICK = [line for line in (ROOT / "tests/quick.txt").read_text().splitlines() if not line.startswith("#")]


def test_each_folder_of_tests_is_named_after_a_package():
    folders = {path.parent.relative_to(ROOT / "tests") for path in ROOT.glob("tests/**/test_*.py")}
    assert {str(folder) for folder in folders if not (ROOT / "canter" / folder).is_dir()} == {"cluster"}


def test_the_quick_tests_touch_every_package():
    assert {line.split("/")[1] for line in QUICK} >= PACKAGES


def test_the_quick_tests_exist():
    for line in QUICK:
        path, _, name = line.partition("::")
        assert (ROOT / path).exists()
        assert not name or f"def {name}(" in (ROOT / path).read_text()
