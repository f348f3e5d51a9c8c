import zipfile

import pytest
from harness import ROOT, python
from PIL import Image


@pytest.mark.early
def test_the_wheel_trains_and_records_aida_in_an_empty_folder(tmp_path):
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=ROOT)
    site, empty = tmp_path / "site", tmp_path / "empty"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    empty.mkdir()
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"canter"}

    def run(*words):
        return python(*words, cwd=empty, PYTHONPATH=str(site), PYTHONDONTWRITEBYTECODE="").stdout

    assert run("-c", "from canter.config.presets import PRESETS; print(PRESETS)") == f"{site}/canter/hyperparams\n"
    assert f"Playing {site}/canter/pretrained/aida.zip" in run("-m", "canter", "enjoy", "-n", "1")
    run("-m", "canter", "train", "--algo", "td3", "--env", "AidaBullet-v0", "-n", "100", "--eval-episodes", "1")
    run("-m", "canter", "enjoy", "--gif", "-n", "6")
    with Image.open(empty / "logs/td3/AidaBullet-v0_1/videos/best_model.gif") as gif:
        assert (gif.size, gif.n_frames, gif.info["duration"]) == ((480, 360), 3, 40)
