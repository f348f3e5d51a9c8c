"""Exports an agent to its usual file or a given one, and tells the user how to run that file."""

from collections.abc import Callable, Iterator
from pathlib import Path

from canter.agent.export.writing import Exported, export
from canter.common.files import prepare_output
from canter.config.credentials import SECRET
from canter.config.typed_values import NAME, from_data
from canter.runs.checkpoint import Checkpoint
from canter.runs.pretrained import output_folder


def export_to(checkpoint: Checkpoint, path: Path | None, policy_only: bool, say: Callable[[str], None]) -> Path:
    """Write the ONNX file, by default beside the checkpoint, and return its path."""
    path = path or output_folder(checkpoint.path) / f"{checkpoint.path.stem}.onnx"
    prepare_output(path)
    for line in _instructions(export(checkpoint, path, policy_only)):
        say(line)
    say(f"Wrote {path}")
    return path


def _instructions(exported: Exported) -> Iterator[str]:
    for name, example in exported.inputs.items():
        yield f"Input {name}: {example.dtype} [{', '.join(['batch', *map(str, example.shape[1:])])}]"
    yield f"Outputs: {', '.join(exported.outputs)}"
    if any(name.startswith("next_") for name in exported.outputs):
        yield "Start each episode with zeros as the state, and feed each next_* output back at the next step."
    if "action_noise" in exported.inputs:
        yield "Give zeros as action_noise, or standard normal draws for the noise of training."
    if exported.inside:
        yield f"In the graph, so do not apply again: {', '.join(exported.inside)}. Run it at every step of the env."
    for wrapper in exported.left_out:
        kwargs = from_data(wrapper.kwargs, keep=[SECRET, NAME])
        arguments = ", ".join(f"{name}={value!r}" for name, value in kwargs.items())
        yield f"Not in the graph, so apply it to your env: {wrapper.path}({arguments})"
    actions, difference, close_calls = exported.checked
    aside = f" Left aside: {close_calls} that rounding decides, in the agent too." if close_calls else ""
    yield f"Checked with onnxruntime: {actions:,} actions differ from the agent's by at most {difference:.1g}.{aside}"
