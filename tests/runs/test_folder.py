from concurrent.futures import ThreadPoolExecutor

from canter.runs.folder import RunFolder


def test_a_run_takes_the_highest_number_plus_one(tmp_path):
    for name in ("ALE-Pong-v5_2", "ALE-Pong-v5_10", "ALE-Pong-v5_old", "Other-ALE-Pong-v5_40"):
        (tmp_path / "td3" / name).mkdir(parents=True)
    assert RunFolder.create(tmp_path, "td3", "ale_py:ALE/Pong-v5").path == tmp_path / "td3" / "ALE-Pong-v5_11"


def test_runs_started_at_once_get_a_folder_each(tmp_path):
    with ThreadPoolExecutor(20) as pool:
        runs = list(pool.map(lambda _: RunFolder.create(tmp_path / "[odd] *name", "td3", "A-v0"), range(20)))
    assert len({run.path for run in runs}) == 20
