"""Things that a callback may do to a model. Each takes the callback, and does nothing where it does not apply."""

import copy

import numpy as np
import torch
from stable_baselines3.common.buffers import ReplayBuffer, RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import NormalActionNoise
from torch import nn
from torch.nn.utils import parametrize, prune
from torch.optim.optimizer import register_optimizer_step_post_hook

from canter.algos.weights import optimizers_of

MOMENTS = ("init", "training_start", "rollout_start", "step", "rollout_end")


class Meddler(BaseCallback):
    """Does each deed of `(deed, moment, step)` once, at the first such moment from that step on."""

    def __init__(self, *plan):
        super().__init__()
        self.plan, self.seen, self.kept, self.undo = list(plan), [], [], []

    def _reach(self, moment):
        for entry in [each for each in self.plan if each[1] == moment]:
            if self.model.num_timesteps >= entry[2] or moment in ("init", "training_start"):
                self.plan.remove(entry)
                entry[0](self)
        self.note(*self.kept)
        return True

    def note(self, *values):
        self.seen += [each.detach().clone() if torch.is_tensor(each) else copy.deepcopy(each) for each in values]

    def _init_callback(self):
        self._reach("init")

    def _on_training_start(self):
        self._reach("training_start")

    def _on_rollout_start(self):
        self._reach("rollout_start")

    def _on_step(self):
        return self._reach("step")

    def _on_rollout_end(self):
        self._reach("rollout_end")


def layers(call):
    """The first two are the acting network's."""
    return [each for each in call.model.policy.modules() if isinstance(each, nn.Linear)]


def optimizer(call):
    return next(iter(optimizers_of(call.model).values()))


def buffer(call):
    return getattr(call.model, "replay_buffer", None) or call.model.rollout_buffer


def learned(call):
    return [each for one in optimizers_of(call.model).values() for each in one.param_groups[0]["params"]]


def spy_on(call, owner, name, change=lambda result: result):
    stock = getattr(owner, name)

    def spy(*args, **kwargs):
        call.note(1)
        return change(stock(*args, **kwargs))

    if isinstance(owner, type) or owner is nn.utils:
        call.undo.append(lambda: setattr(owner, name, stock))
    setattr(owner, name, spy)


def read_gradients(call):
    call.note(*(each.grad if each.grad is not None else -1 for each in learned(call)))


def freeze_a_layer(call):
    layers(call)[0].requires_grad_(False)


def freeze_biases(call):
    for layer in layers(call):
        layer.bias.requires_grad = False


def freeze_the_actor(call):
    getattr(call.model, "actor", layers(call)[1]).requires_grad_(False)


def thaw(call):
    call.model.policy.requires_grad_(True)


def write_weights(call):
    layers(call)[0].weight.data.mul_(0.5)


def replace_data(call):
    layers(call)[1].weight.data = -layers(call)[1].weight.data


def keep_references(call):
    call.kept += [layers(call)[0].bias, *optimizer(call).state.get(layers(call)[0].bias, {}).values()]


def forget_moments(call):
    optimizer(call).state.pop(layers(call)[0].weight, None)


def reload_the_optimizer(call):
    optimizer(call).load_state_dict(copy.deepcopy(optimizer(call).state_dict()))


def set_rates(call):
    optimizer(call).param_groups[0]["lr"] = 0.1  # which SB3 overwrites
    call.model.lr_schedule = lambda progress: 2e-3 * progress


def set_numbers(call):
    changes = {"gamma": 0.5, "tau": 0.2, "vf_coef": 0.1, "max_grad_norm": 0.1, "batch_size": 8, "n_epochs": 2}
    changes |= {"clip_range": lambda _: 0.01, "target_entropy": 1.0, "policy_delay": 3, "ent_coef": 0.1}
    vars(call.model).update({name: value for name, value in changes.items() if hasattr(call.model, name)})
    buffer(call).gamma, call.model.note_of_my_own = 0.3, 1


def set_noise(call):
    call.model.action_noise = NormalActionNoise(np.full(1, 0.3), np.zeros(1))


def edit_locals(call):
    call.locals.get("rewards", np.zeros(1))[:] += 3
    call.locals.get("new_obs", np.zeros(1))[:] *= 0.5
    call.note(call.locals.get("self", call.model) is call.model, sorted(map(len, call.locals)))


def edit_the_buffer(call):
    buffer(call).rewards[:] *= 2
    getattr(buffer(call), "advantages", np.zeros(1))[:] **= 2


def read_the_buffer(call):
    names = ("rewards", "values", "log_probs", "episode_starts")
    call.note(*(getattr(buffer(call), name)[:24] for name in names if hasattr(buffer(call), name)))
    if isinstance(buffer(call), RolloutBuffer) and buffer(call).full:
        next(buffer(call).get())


def predict(call):
    call.note(call.model.predict(call.model._last_obs)[0])


def hook_a_gradient(call):
    layers(call)[0].weight.register_hook(lambda gradient: -gradient)


def hook_an_accumulation(call):
    layers(call)[0].weight.register_post_accumulate_grad_hook(lambda weight: call.note(weight.grad))


def hook_a_module(call):
    layers(call)[0].register_forward_hook(lambda module, inputs, output: 2 * output)


def hook_a_backward(call):
    layers(call)[1].register_full_backward_hook(lambda module, inputs, outputs: call.note(outputs[0]))


def hook_all_modules(call):
    call.undo.append(nn.modules.module.register_module_forward_pre_hook(lambda *_: call.note(1)).remove)


def hook_the_optimizer(call):
    optimizer(call).register_step_pre_hook(lambda *_: read_gradients(call))


def hook_all_optimizers(call):
    call.undo.append(register_optimizer_step_post_hook(lambda *_: call.note(1)).remove)


def replace_an_activation(call):
    next(each for each in call.model.policy.modules() if isinstance(each, nn.Sequential))[1] = nn.Softsign()


def replace_a_parameter(call):
    layers(call)[0].bias = nn.Parameter(layers(call)[0].bias.detach().clone())


def tie_memory(call):
    first, twin = [each for each in layers(call) if each.out_features == 16][:2]
    twin.bias.data = first.bias.data


def replace_the_optimizer(call):
    owner = getattr(call.model, "actor", call.model.policy)
    owner.optimizer = torch.optim.SGD(optimizer(call).param_groups[0]["params"], 0.1, momentum=0.5)


def change_the_optimizer(call):
    optimizer(call).param_groups[0].update(weight_decay=0.5, eps=1e-3)


def split_the_group(call):
    optimizer(call).add_param_group({"params": [optimizer(call).param_groups[0]["params"].pop(0)], "eps": 0.1})


def schedule(call):
    torch.optim.lr_scheduler.StepLR(optimizer(call), 1)


def prune_a_layer(call):
    prune.l1_unstructured(layers(call)[1], "bias", 0.5)  # a weight would change places, which upsets SB3's targets


def parametrize_a_layer(call):
    parametrize.register_parametrization(layers(call)[1], "bias", nn.Sigmoid())


def patch_train(call):
    spy_on(call, call.model, "train")


def patch_the_rate(call):
    call.model._update_learning_rate = lambda _: optimizer(call).param_groups[0].update(lr=1e-4)


def patch_forward(call):
    spy_on(call, layers(call)[0], "forward", torch.neg)


def patch_a_class(call):
    spy_on(call, nn.Linear, "forward", torch.neg)


def patch_a_function(call):
    spy_on(call, nn.utils, "clip_grad_norm_")


def patch_the_buffer(call):
    spy_on(call, buffer(call), "add")
    spy_on(call, buffer(call), "sample" if isinstance(buffer(call), ReplayBuffer) else "get")


def change_what_is_read_once(call):
    if hasattr(call.model, "normalize_advantage"):
        call.model.normalize_advantage = not call.model.normalize_advantage
    else:
        call.model.action_space = copy.copy(call.model.action_space)


ON_THE_ENGINE = (
    *(read_gradients, freeze_a_layer, freeze_biases, freeze_the_actor, thaw, write_weights, replace_data),
    *(keep_references, forget_moments, reload_the_optimizer, set_rates, set_numbers, set_noise, edit_locals),
    *(edit_the_buffer, read_the_buffer, predict),
)
ON_SB3 = (
    *(hook_a_gradient, hook_an_accumulation, hook_a_module, hook_a_backward, hook_all_modules, hook_the_optimizer),
    *(hook_all_optimizers, replace_an_activation, replace_a_parameter, tie_memory, replace_the_optimizer),
    *(change_the_optimizer, split_the_group, schedule, prune_a_layer, parametrize_a_layer, patch_train),
    *(patch_the_rate, patch_forward, patch_a_class, patch_a_function, patch_the_buffer, change_what_is_read_once),
)
