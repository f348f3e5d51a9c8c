"""The Python API. Each function takes the same path through the lower layers as its command does."""

from canter.api.benchmarks import Benchmark, benchmark
from canter.api.playing import Evaluation, evaluate, export, record_video
from canter.api.run import Run, load
from canter.api.studies import Study, tune
from canter.api.training import resume, train

__all__ = ["Benchmark", "Evaluation", "Run", "Study"]
__all__ += ["benchmark", "evaluate", "export", "load", "record_video", "resume", "train", "tune"]
