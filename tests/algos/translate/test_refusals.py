"""What a trace cannot see is refused by name, or watched. Trying leaves no mark on the module or on anything else."""

import dataclasses
import itertools
import logging
import random
import subprocess
import sys
import time

import extractors
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from canter.algos.translate.errors import NotCoveredError
from canter.algos.translate.tracing.samples import Inputs
from canter.algos.translate.tracing.traces import Half, Traces

OBSERVATIONS = Inputs(spaces.Box(-2, 2, (4,)))
LOGGER, SEEN, SETTINGS, CALLS = logging.getLogger(__name__), [], {"gain": 1.0}, 0


@dataclasses.dataclass
class Config:
    gain: float = 1.0

    @property
    def double(self):
        return 2 * self.gain


class Own(nn.Module):
    shift = 0.5

    def __init__(self, function, part=None):
        super().__init__()
        self.function, self.part, self.linear = function, part, nn.Linear(4, 4)
        self.steps, self.history, self.array, self.config, self.gain_0 = 0, [1.0], np.ones(4, np.float32), Config(), 1.0
        self.generator, self.counter, self.is_debugging = np.random.default_rng(0), itertools.count(), False
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        return self.function(self, x)


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return -gradient


def counts_steps(self, x):
    self.steps += 1
    return x


def counts_in_a_global(self, x):
    global CALLS
    CALLS += 1
    return x


def counts_in_a_closure():
    count = 0

    def forward(self, x):
        nonlocal count
        count += 1
        return x

    return forward


def hides_its_error(self, x):
    try:
        return x + torch.randn_like(x)
    except Exception:
        return x


def imports_randomness(self, x):
    from random import random

    return x * (random() < 2)


def halves_large_batches(self, x):
    rows, _ = x.shape
    return x / 2 if rows > 100 else x


def clips_unseen(self, x):
    x = self.linear(x)
    x.data.clamp_(-1, 1)
    return x


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda self, x: nn.functional.dropout(x, 0.1, self.training), "draws random numbers, as dropout does"),
        (hides_its_error, "draws random numbers, with randn_like"),
        (lambda self, x: torch.distributions.Normal(x, 1, False).rsample(), "draws random numbers, with normal"),
        (lambda self, x: -x if random.random() < 1e-9 else x, "uses random"),
        (lambda self, x: -x if np.random.rand() < 1e-9 else x, "uses numpy.random"),
        (lambda self, x: -x if self.generator.random() < 1e-9 else x, "uses Own.generator, a Generator"),
        (imports_randomness, "uses random"),
        (lambda self, x: x * (time.time() > 0), "uses time"),
        (lambda self, x: print(x.shape) or x, "uses print"),
        (lambda self, x: LOGGER.info("forward") or x, "uses LOGGER, a Logger"),
        (lambda self, x: 2 * x if self.training else x, "computes differently in training mode"),
        (lambda self, x: 2 * x if torch.is_grad_enabled() else x, "uses torch.is_grad_enabled"),
        (counts_steps, "sets the attribute steps"),
        (counts_in_a_global, "sets the global CALLS"),
        (counts_in_a_closure(), "changes count"),
        (lambda self, x: x * (next(self.counter) < 1000), "uses Own.counter, a count"),
        (lambda self, x: self.history.append(x) or x, "changes Own.history"),
        (lambda self, x: SEEN.append(1) or x, "changes SEEN"),
        (lambda self, x: self.array.fill(2) or x, "changes Own.array"),
        (lambda self, x: x + self.total.add_(1), "writes to a buffer in place"),
        (lambda self, x: x + self.linear.bias.data.clamp_(0, 0), "writes to a parameter in place"),
        (lambda self, x: x[:, :2].mul_(2), "writes to its input in place"),
        (clips_unseen, "changes a tensor in place, hidden from its gradient"),
        (lambda self, x: -x if x.isnan().any() else x, "reads a tensor's values in Python"),
        (lambda self, x: x * (np.asarray(x).max() < 100), "reads a tensor's values in Python"),
        (lambda self, x: x * torch.tensor([x.sum(1)[0] < 100]), "reads a tensor's values in Python"),
        (lambda self, x: x[x < 100].view(-1, 4), "picks elements with a mask"),
        (lambda self, x: x / x.abs().max().clamp(min=100), "mixes the rows of a batch, in max"),
        (lambda self, x: x.softmax(0), "mixes the rows of a batch"),
        (lambda self, x: x / len(x), "computes differently for each batch size"),
        (lambda self, x: x.detach() + 1 if len(x) == 256 else x, "computes differently for each batch size"),
        (halves_large_batches, "computes differently for each batch size"),
        (lambda self, x: -x if x.size(0) > 10**9 else x, "may compute differently for batches of 1000000001"),
        (lambda self, x: sum(x for _ in range(700)), "takes over 600 operations"),
        (lambda self, x: -x if len(x) == 1 else x, "computes differently for a batch of one"),
        (lambda self, x: x.double().sin().float(), "computes in float64"),
        (lambda self, x: Reversal.apply(self.linear(x)), "uses Reversal, with a backward of its own"),
        (lambda self, x: (y := self.linear(x)).register_hook(torch.neg) and y, "calls register_hook"),
        (lambda self, x: torch.fft.rfft(x).real, "uses the operation _fft_r2c"),
        (lambda self, x: x.view(-1, 3), r"fails on a sample of its inputs \(RuntimeError: shape"),
        (lambda self, x: x[:, None], "does not return one float32 vector for each row"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_trace_cannot_follow_is_named_and_leaves_no_mark(function, reason, capsys):
    module = Own(function).eval()
    module.linear.weight.requires_grad_(False)

    def state():
        weights = [(each.tolist(), each.requires_grad) for each in module.state_dict(keep_vars=True).values()]
        generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        own = module.steps, list(module.history), module.array.tolist(), module.generator.bit_generator.state
        return weights, generators, own, module.training, repr(module.counter), list(SEEN), CALLS, sys.gettrace()

    before = state()
    with pytest.raises(NotCoveredError, match=f"^Own, which {reason}"):
        Traces().of(module, OBSERVATIONS)
    assert state() == before
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("part", "reason"),
    [
        (nn.BatchNorm1d(4), "has a BatchNorm1d"),
        (nn.Sequential(nn.Unflatten(1, (1, 4)), nn.Conv1d(1, 1, 1), nn.Flatten()), "uses a convolution"),
        (nn.GRU(4, 4), "has a recurrent layer over a window"),
        (nn.TransformerEncoderLayer(4, 1, 4, dropout=0), "mixes the rows of a batch"),  # it takes them for a sequence
        (nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4)), "ParametrizedLinear"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_submodule_that_a_trace_cannot_follow_is_named(part, reason):
    with pytest.raises(NotCoveredError, match=reason):
        Traces().of(Own(lambda self, x: self.part(x), part), OBSERVATIONS)


def test_the_message_gives_the_line():
    line = counts_steps.__code__.co_firstlineno + 1
    with pytest.raises(NotCoveredError, match=rf"steps \(line {line} of test_refusals.py\)$"):
        Traces().of(Own(counts_steps), OBSERVATIONS)


def test_a_hook_does_not_run():
    module, calls = Own(lambda self, x: self.linear(x)), []
    module.linear.register_forward_hook(lambda *arguments: calls.append(arguments))
    with pytest.raises(NotCoveredError, match="a hook on a Linear"):
        Traces().of(module, OBSERVATIONS)
    assert not calls


def test_a_discrete_observation_must_give_the_same_with_the_extra_axis_of_a_buffer():
    with pytest.raises(NotCoveredError, match="differently for the Discrete observations"):
        Traces().of(Own(lambda self, x: x.cumsum(1).flatten(1)), Inputs(spaces.Discrete(4)))


def test_an_mlp_extractors_forward_must_agree_with_its_halves():
    class Unlike(extractors.TwoHeads):
        def forward(self, features):
            return super().forward(features.relu())

    with pytest.raises(NotCoveredError, match="Unlike, whose forward differs from its forward_actor"):
        Traces().of(Half(Unlike(4), "forward_actor", 0), Inputs.hidden(4))


def prints_if_asked(self, x):
    if self.is_debugging:
        print(x)
    return x


@pytest.mark.parametrize(
    ("function", "change", "path", "is_reachable"),
    [
        (prints_if_asked, lambda own, patch: patch.setattr(own, "is_debugging", True), "Own.is_debugging", False),
        (lambda self, x: x + self.total, lambda own, patch: own.total.numpy().fill(1), "Own.total", False),
        (lambda self, x: x + self.shift, lambda own, patch: patch.setattr(own, "shift", 1), "Own.shift", True),
        (lambda self, x: x + self.shift, lambda own, patch: patch.setattr(Own, "shift", 1), "Own.shift", True),
        (lambda self, x: x * self.history[-1], lambda own, patch: own.history.append(2), "Own.history", True),
        (
            lambda self, x: x * self.config.double,
            lambda own, patch: patch.setattr(own.config, "gain", 2),
            "Config.gain",
            True,
        ),
        (lambda self, x: x * SETTINGS["gain"], lambda own, patch: patch.setitem(SETTINGS, "gain", 2), "SETTINGS", True),
        (lambda self, x: x * torch.as_tensor(self.array), lambda own, patch: own.array.fill(2), "Own.array", True),
    ],
)
def test_a_later_change_of_what_a_module_reads_is_noticed(function, change, path, is_reachable, monkeypatch):
    module, traces = Own(function), Traces()
    traces.of(module, OBSERVATIONS)
    module.steps = 1  # which it does not read
    assert (traces.change(), traces.are_reachable) == (None, is_reachable)
    change(module, monkeypatch)
    assert traces.change() == f"a changed {path}"


def test_an_attribute_whose_name_is_computed_is_watched():
    module, traces = extractors.Snake(), Traces()
    module.gain_0 = 1.0
    wrapper = nn.Sequential(module, Computed(module))
    traces.of(wrapper, OBSERVATIONS)
    module.gain_0 = 2.0
    assert traces.change() == "a changed Snake.gain_0"


class Computed(nn.Module):
    def __init__(self, source):
        super().__init__()
        self.source = source

    def forward(self, x):
        return x * getattr(self.source, f"gain_{x.ndim - 2}")


@pytest.mark.slow
def test_the_tracer_is_imported_when_needed_and_imports_neither_jax_nor_torchs_compiler():
    script = f"""
import sys
sys.path.append({extractors.__file__.rpartition("extractors")[0]!r})
import extractors, gymnasium
from canter.algos.translate.tracing.traces import Inputs, Traces
import canter.algos.numpy_policy
assert "canter.algos.translate.tracing.trace" not in sys.modules
space = gymnasium.spaces.Box(-1, 1, (3, 2))
Traces().of(extractors.DeepSets(space), Inputs(space))
assert not {{"jax", "torch._dynamo", "sympy"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_only_the_part_of_a_buffer_that_is_read_is_watched():
    module, traces = Own(lambda self, x: x * self.total[:1]), Traces()
    traces.of(module, OBSERVATIONS)
    module.total[1] = 1
    assert traces.change() is None
    module.total.data = torch.ones(4)
    assert traces.change() == "a changed Own.total"
