"""Write an agent as an ONNX file: raw observations in, env actions out."""

import argparse

from canter.cli import choosing
from canter.cli.parsing import path
from canter.errors import CanterError
from canter.runs.files import prepare_output
from canter.runs.pretrained import output_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choosing.add_choice_arguments(parser)
    parser.add_argument("-o", "--output", type=path, metavar="FILE", help="the .onnx (default: beside the checkpoint)")


def run(args: argparse.Namespace) -> int:
    if args.output and args.output.suffix.lower() != ".onnx":
        raise CanterError(f"-o takes a file name that ends in .onnx, not '{args.output}'.")
    checkpoint = choosing.choose_checkpoint(args)
    output = args.output or output_folder(checkpoint.path) / f"{checkpoint.path.stem}.onnx"
    prepare_output(output)

    from canter.agent.export import export

    print(f"Exporting {choosing.describe(checkpoint)}", flush=True)
    exported = export(checkpoint, output)
    for name, example in exported.inputs.items():
        print(f"Input {name}: {example.dtype} [{', '.join(['batch', *map(str, example.shape[1:])])}]")
    print(f"Outputs: {', '.join(exported.outputs)}")
    if any(name.startswith("next_") for name in exported.outputs):
        print("Start each episode with zeros as the state, and feed each next_* output back at the next step.")
    for wrapper in exported.wrappers:
        arguments = ", ".join(f"{name}={value!r}" for name, value in wrapper.kwargs.items())
        print(f"Not in the graph, so apply it to your env: {wrapper.path}({arguments})")
    print(f"Checked with onnxruntime: actions differ from the agent's by at most {exported.largest_difference:.1g}.")
    print(f"Wrote {output}")
    return 0
