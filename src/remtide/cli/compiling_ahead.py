"""Compiling the kernels that a command needs last in a second process, while the first compiles those of its fit.

Numba compiles one kernel at a time, so on a first run one core would otherwise stand idle for half a minute. The
kernels reach the first process through the cache on disk. If one comes too late, that process compiles it as it always
would.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

import remtide as rt
from remtide.support.compiling import when_first_compiling
from remtide.support.parallel import thread_count


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """The second process starts only if something has to be compiled, and does not outlive the block."""
    started: list[subprocess.Popen[bytes]] = []

    def start() -> None:
        # -P keeps files in the working directory from standing in for modules.
        command = [sys.executable, "-P", "-m", __name__]
        quiet = subprocess.DEVNULL
        environment = os.environ | {"REMTIDE_THREADS": "1"}
        started.append(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, env=environment))

    try:
        with when_first_compiling(start if thread_count() > 1 else lambda: None):
            yield
    finally:
        for process in started:
            process.kill()
            process.wait()


def _use_later_kernels() -> None:
    """Those of the filter, of simulation and of ranking."""
    from remtide.engine.choosing import Chooser
    from remtide.engine.parameters import Parameters
    from remtide.engine.ranking import LogRates
    from remtide.likelihoods.building import whole_replay
    from remtide.likelihoods.models import make_model
    from remtide.statespace.discount import Discounted
    from remtide.statespace.series import silent, stacked

    Discounted(0.5, np.eye(1)[None], 1.0).estimates(stacked([silent(1)]), np.zeros(1))
    events = rt.simulate("inertia()", [0.0, 0.0], 3, seed=1, n_events=5)
    replay = whole_replay(make_model(events, "inertia()"))
    Chooser.ranks_in_batch(replay, 0, Parameters(np.zeros(2)), 1)
    LogRates.at(replay, 0, Parameters(np.zeros(2)), 0)


if __name__ == "__main__":
    _use_later_kernels()
