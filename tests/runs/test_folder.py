import shutil
from concurrent.futures import ThreadPoolExecutor

from canter.runs.folder import RunFolder
from canter.runs.lock import create_locked_run


def test_a_run_takes_the_highest_number_plus_one(tmp_path):
    for name in ("ALE-Pong-v5_2", "ALE-Pong-v5_10", "ALE-Pong-v5_old", "Other-ALE-Pong-v5_40"):
        (tmp_path / "td3" / name).mkdir(parents=True)
    assert RunFolder.create(tmp_path, "td3", "ale_py:ALE/Pong-v5").path == tmp_path / "td3" / "ALE-Pong-v5_11"


def test_runs_started_at_once_get_a_folder_each(tmp_path):
    with ThreadPoolExecutor(20) as pool:
        runs = list(pool.map(lambda _: RunFolder.create(tmp_path / "[odd] *name", "td3", "A-v0"), range(20)))
    assert len({run.path for run in runs}) == 20


def test_a_new_run_takes_the_place_of_a_stub_and_of_nothing_else(tmp_path, finished_run):
    def new_run():
        with create_locked_run(tmp_path, "td3", "Aim-v0") as run:
            return run.path.name, {path.name for path in run.path.iterdir()}

    (stub := tmp_path / "td3/Aim-v0_1").mkdir(parents=True)
    (stub / ".partial-0a").touch()
    (stub / "0.monitor.csv").write_text("#{}\nr,l,t\n")
    assert new_run() == ("Aim-v0_1", {".lock"})
    with create_locked_run(tmp_path, "td3", "Aim-v0"):
        assert new_run()[0] == "Aim-v0_2"
    shutil.copy(finished_run.resume_checkpoint, tmp_path / "td3/Aim-v0_2")
    assert new_run()[0] == "Aim-v0_3"
