"""What CrossQ and XQC need, beside `parity`, for the engine and stock SB3 to be compared."""

import torch
from parity import InStep


def unsaturate(model):
    """On normalised features the first actions would saturate tanh, where log(1 - a^2) is mostly rounding error."""
    for name, parameter in model.actor.named_parameters():
        if name.startswith(("mu.", "log_std.")):
            parameter.data *= 0.1
    if not model.use_sde:
        model.actor.log_std.bias.data -= 1


def draw_as_the_engine(stock):
    """The engine draws the actor's noise for every update, whether or not the actor is due."""
    take_step = stock.critic.optimizer.step

    def step():
        if stock._n_updates % stock.policy_delay and not stock.use_sde:
            torch.randn((stock.batch_size, 1))
        take_step()

    stock.critic.optimizer.step = step


def learn_in_step(model, callback=None):
    if hasattr(model, "engine"):
        model.engine.has_callbacks, model.engine.schedule.may_start_early = bool(callback), False
    else:
        draw_as_the_engine(model)
    model.learn(90, [InStep(), *filter(None, [callback])], log_interval=None)
    assert not hasattr(model, "engine") or not model.engine.fallback_reason
    return model
