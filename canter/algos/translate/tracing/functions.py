"""The few functions of torch that do their work without an operator, so that the recorder would miss it."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from canter.algos.translate.errors import Untraceable
from canter.algos.translate.tracing.calls import Call, checked
from canter.algos.translate.tracing.recorder import Recorder
from canter.algos.translate.tracing.snapshot import unrecorded

READING = {"numpy", "tolist", "__array__", "__dlpack__", "__repr__", "__format__", "data_ptr", "untyped_storage"}
READING |= {"__bool__", "__int__", "__float__", "__index__", "item", "storage", "__reduce_ex__", "__deepcopy__"}
AUTOGRAD = {"register_hook", "retain_grad", "requires_grad_", "backward", "grad", "apply_", "map_"}
RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu"}  # unrolled, they take up to three times as long as in torch
FROM_LISTS = {"tensor", "as_tensor", "asarray", "new_tensor"}


class FunctionWatch(TorchFunctionMode):
    """Being active, it also keeps torch's attention modules off their fused paths."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name, recorder = kwargs or {}, getattr(func, "__name__", ""), self._recorder
        if name in AUTOGRAD or name == "__set__":
            raise Untraceable("sets a tensor's attribute" if name == "__set__" else f"calls {name}")
        if name in RECURRENT:
            raise Untraceable("has a recurrent layer over a window")
        if name == "one_hot":
            return self._one_hot(*args, **kwargs)
        if name in READING:
            recorder.require_constant(args[0])
        elif name in FROM_LISTS:
            for each in tree_leaves([each for each in (*args, *kwargs.values()) if not isinstance(each, Tensor)]):
                if isinstance(each, Tensor):
                    recorder.require_constant(each)
        return func(*args, **kwargs)

    def _one_hot(self, input: Tensor, num_classes: int = -1) -> Tensor:
        if num_classes < 0:
            raise Untraceable("calls one_hot without num_classes")
        with unrecorded():
            result = nn.functional.one_hot(input, num_classes)
        self._recorder.record(
            result, Call("astype", Call("one_hot", checked(input, num_classes), num_classes), "int64"), []
        )
        return result
