import pytest

from canter.common.wording import worded, worded_for_python


@pytest.mark.parametrize(
    ("message", "in_python"),
    [
        ("Give -i or --init-from, not both.", "Give trained_agent or init_from, not both."),
        ("Use --device cpu.", "Use device='cpu'."),
        ("add --trust (in Python, trust=True).", "add trust=True."),
        ("add --env-kwargs max_episode_steps:N.", "add env_kwargs={'max_episode_steps': N}."),
        ("Add: -params env_wrapper:gymnasium.wrappers.Flat", "Add: env_wrapper='gymnasium.wrappers.Flat'"),
        ("--eval-episodes 0 turns it off.", "eval_episodes=0 turns it off."),
        ("Drop -n, or run: canter train --resume a -n 5", "Drop n_timesteps, or run: canter train --resume a -n 5"),
        ("there is no env '--mine' in a--b/-n or -1.", "there is no env '--mine' in a--b/-n or -1."),
    ],
)
def test_flags_become_keywords_only_for_python(message, in_python):
    with worded_for_python():
        assert worded(message) == in_python
    assert worded(message) == message
