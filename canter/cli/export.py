"""Export an agent as an ONNX file, which takes the unwrapped env's observation and returns its action."""

import argparse

from canter.cli import agent_flags
from canter.cli.parsing import path
from canter.common.errors import CanterError
from canter.common.files import prepare_output
from canter.config.credentials import SECRET
from canter.config.typed_values import NAME, from_data
from canter.runs.pretrained import output_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    agent_flags.add_choice_arguments(parser)
    add = parser.add_argument
    add("-o", "--output", type=path, metavar="FILE", help="the .onnx file to write (default: beside the checkpoint)")
    add("--policy-only", action="store_true", help="leave the run's env_wrapper out, for an env that you wrap yourself")


def run(args: argparse.Namespace) -> int:
    if args.output and args.output.suffix.lower() != ".onnx":
        raise CanterError(f"-o takes a file name that ends in .onnx, not '{args.output}'.")
    checkpoint = agent_flags.choose_checkpoint(args)
    output = args.output or output_folder(checkpoint.path) / f"{checkpoint.path.stem}.onnx"
    prepare_output(output)

    from canter.agent.export import export

    print(f"Exporting {agent_flags.describe(checkpoint)}", flush=True)
    exported = export(checkpoint, output, args.policy_only)
    for name, example in exported.inputs.items():
        print(f"Input {name}: {example.dtype} [{', '.join(['batch', *map(str, example.shape[1:])])}]")
    print(f"Outputs: {', '.join(exported.outputs)}")
    if any(name.startswith("next_") for name in exported.outputs):
        print("Start each episode with zeros as the state, and feed each next_* output back at the next step.")
    if "action_noise" in exported.inputs:
        print("Give zeros as action_noise, or standard normal draws for the noise of training.")
    if exported.inside:
        print(f"In the graph, so do not apply again: {', '.join(exported.inside)}. Run it at every step of the env.")
    for wrapper in exported.left_out:
        kwargs = from_data(wrapper.kwargs, keep=[SECRET, NAME])
        arguments = ", ".join(f"{name}={value!r}" for name, value in kwargs.items())
        print(f"Not in the graph, so apply it to your env: {wrapper.path}({arguments})")
    actions, difference, close_calls = exported.checked
    aside = f" Left aside: {close_calls} that rounding decides, in the agent too." if close_calls else ""
    print(f"Checked with onnxruntime: {actions:,} actions differ from the agent's by at most {difference:.1g}.{aside}")
    print(f"Wrote {output}")
    return 0
