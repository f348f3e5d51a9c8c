"""Scripts that define their own parts, with real worker processes."""

import own_work
from fork_server import Servers
from harness import python

SCRIPT = own_work.IMPORTS + own_work.ENV + own_work.PARTS


def run(folder, source, **options):
    (folder / "script.py").write_text(source)
    return python(folder / "script.py", cwd=folder, server=Servers.with_canter, **options)


def test_results_of_a_script_without_a_guard_last_until_its_parts_change(tmp_path):
    script = f"{SCRIPT}\nnote('script')\nprint(compare(n_jobs=2))"
    assert run(tmp_path, script).stdout == f"{[8.0, 8.0], own_work.ALL_PARTS}\n"
    assert run(tmp_path, f"# A remark.\nmodel = steps = 3\n{script}").stdout == "([8.0, 8.0], [])\n"
    changed = run(tmp_path, script.replace('"pay": 2.0', '"pay": 3.0'))
    assert changed.stdout == f"{[12.0, 12.0], own_work.ALL_PARTS}\n"
    assert (
        "not used: gym.register(Flat-v0). If the change cannot matter to them, add accept_code_changes=True."
        in changed.stderr
    )


def test_env_workers_get_the_ids_of_a_script_without_a_guard(tmp_path):
    call = "canter.train('a2c', 'Flat-v0', 20, n_envs=2, vec_env='subproc', env_wrapper=Noting, verbose=0).test_score"
    assert run(tmp_path, f"{SCRIPT}\nnote('script')\nprint({call}, noted())").stdout == "8.0 ['wrapper']\n"


def test_a_guarded_script_is_imported_by_its_workers_which_repeat_no_call(tmp_path):
    call = "canter.train('a2c', 'Flat-v0', 20, n_envs=2, vec_env='subproc', verbose=0)"
    guarded = f"{SCRIPT}\nnote('script')\nif __name__ == '__main__':\n    {call}\n    print(noted())\n"
    assert run(tmp_path, guarded).stdout == "['script']\n"
    assert "a worker process would repeat a call of Canter" in run(tmp_path, guarded + call, check=False).stderr
    assert len(list(tmp_path.glob("logs/a2c/*"))) == 1
