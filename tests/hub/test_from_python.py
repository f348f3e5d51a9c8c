from pathlib import Path

import shortcuts

import canter

AGENT = "hf:sb3/ppo-Pendulum-v1"


def test_the_python_functions_take_an_agent_of_the_hub_and_write_outside_its_cache(cli, zoo_files):
    run = canter.Run(AGENT)
    assert (run.algo, run.env, run.settings["policy"]) == ("ppo", "Pendulum-v1", "MlpPolicy")
    assert canter.evaluate(AGENT, 1).returns == canter.evaluate(run.load(), 1).returns
    shortcuts.list_onnx_operators_once()
    for path in (canter.record_video(AGENT, n_timesteps=2), canter.export(run)):
        assert path.is_file()
        assert path.is_relative_to(Path("logs/hub/sb3/ppo-Pendulum-v1"))
