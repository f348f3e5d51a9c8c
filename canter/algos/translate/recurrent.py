"""The entries for sb3-contrib's recurrent policy, with and without action masks."""

from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from torch import nn

from canter.algos.policies.maskable_recurrent import MaskableRecurrentPolicy
from canter.algos.translate.on_policy import check_extractors, distribution_of, log_std_of
from canter.algos.translate.translator import Entries, NotCoveredError, Translator, known_class
from canter.engine.layers import Layer
from canter.engine.recurrent_networks import RecurrentActorCritic, Trunk


def _recurrent_actor_critic(t: Translator, policy: RecurrentActorCriticPolicy) -> Layer:
    check_extractors(policy)
    actor = _trunk(t, t.features(policy, policy.pi_features_extractor), policy.lstm_actor)
    critic: Trunk | None = None
    if policy.lstm_critic is not None:
        critic = _trunk(t, t.features(policy, policy.vf_features_extractor), policy.lstm_critic)
    elif not policy.shared_lstm:
        assert policy.critic is not None
        critic = Trunk(t.features(policy, policy.vf_features_extractor), plain=t.layer(policy.critic))
    (actor_half, critic_half), width = t.halves(policy.mlp_extractor), policy.lstm_output_dim
    return RecurrentActorCritic(
        t.layer(policy.action_net),
        t.chain(actor_half, width=width),
        log_std_of(t, policy),
        **distribution_of(policy),
        value_net=t.chain(critic_half, policy.value_net, width=width),
        actor=actor,
        critic=critic,
    )


def _trunk(t: Translator, features: Layer, lstm: nn.LSTM) -> Trunk:
    known_class(lstm, [nn.LSTM])
    t.layer(lstm)  # which refuses the options that the engine lacks
    if lstm.batch_first:
        raise NotCoveredError("an LSTM with batch_first")
    return Trunk(features, tuple(tuple(map(t.name, weights)) for weights in lstm.all_weights))


RECURRENT: Entries = dict.fromkeys([RecurrentActorCriticPolicy, MaskableRecurrentPolicy], _recurrent_actor_critic)
