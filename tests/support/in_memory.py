"""Runs operations and whole jobs without Beam."""

from tfx_sequences._src.engine.in_process import run_in_memory, run_stages


class InProcessDriver:
    """Runs a job from files to files, and keeps what waits between stages in memory."""

    def run(self, name, elements, stages, scratch):
        return run_stages(elements, stages)


def run_operation(operation, elements, splits):
    """Returns an operation's blocks and its checked report."""
    run = run_in_memory(operation, elements)
    return run.blocks, run.report(splits)
