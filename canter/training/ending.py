"""What a run says about its end, on the command line and in Python."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from canter.common.text import counted

if TYPE_CHECKING:  # it imports torch
    from canter.training.train import Outcome


def ending_of(outcome: "Outcome") -> Iterator[str]:
    from canter.training.setup.checks import steps_before_updates  # it imports torch

    record, test = outcome.record, outcome.test
    yield f"{record.status.capitalize()} after {record.step:,} steps and {record.seconds:,.0f} s."
    if test and record.best_step is not None:
        yield f"Best model (step {record.best_step:,}) on {counted(len(test.episodes), 'fresh episode')}: {test}"
        spec = record.spec
        began_trained = (spec.trained_agent or spec.init_from) and not spec.replace_layers
        if began_trained and record.best_step <= steps_before_updates(spec):
            yield "Those are the weights that the run started from. No later evaluation was better."
    if record.held_out_loss is not None:
        yield f"Held-out loss: {record.held_out_loss:.4g}"
