"""Work that the tests would repeat thousands of times, and whose result no test can tell from the shortcut's."""

import argparse
import copy
import functools
import importlib.metadata
import os
import subprocess
import sys
import types

ON_FIRST_INPUT = "import os, select, sys; select.select([0], [], []); os.execv(sys.argv[1], sys.argv[1:])"


def skip_syncing_to_disk():
    """Only a power cut would show the difference. A killed process loses nothing that it has written."""
    os.fsync = lambda descriptor: None


def seed_without_stack_traces():
    """With each seed, torch formats the whole stack for every kind of accelerator, in case that one fails later."""
    import torch

    for accelerator in (torch.cuda, torch.mtia, torch.xpu):
        accelerator.traceback = types.SimpleNamespace(format_stack=list)


def look_up_versions_and_translations_once():
    """Each run searches the disk for the packages' versions, and each command for translations of argparse's texts."""
    importlib.metadata.version = functools.cache(importlib.metadata.version)
    argparse._ = functools.cache(argparse._)


def parse_each_preset_file_once():
    from canter.config import presets

    parsed = functools.cache(presets.read_yaml)  # which reads only the shipped files
    presets.read_yaml = lambda path: copy.deepcopy(parsed(path))


def start_the_watchdog_at_the_first_signal():
    """Every run and command starts one, which only waits until a signal is written to it."""
    from canter.common.processes import watchdog

    def popen(command, **options):
        return subprocess.Popen([sys.executable, "-I", "-S", "-c", ON_FIRST_INPUT, *command], **options)

    watchdog.subprocess = types.SimpleNamespace(Popen=popen, PIPE=subprocess.PIPE)


@functools.cache
def list_onnx_operators_once():
    """For each export, torch parses the source of all its ONNX operators anew."""
    from torch.onnx._internal.exporter._registration import ONNXRegistry

    ONNXRegistry.from_torchlib = staticmethod(functools.cache(ONNXRegistry.from_torchlib))


def take_in_every_process():
    """In pytest's process and those that are forked. A process that starts cold takes no shortcut."""
    skip_syncing_to_disk()
    seed_without_stack_traces()
    look_up_versions_and_translations_once()
    parse_each_preset_file_once()
