"""Enron's messages under the exact likelihood, and under Lerner and Lomi's model of whole sets.

If EVENTNET holds a command that has eventnet 1.3 compute its statistics of those messages, that is timed too.
"""

import os
import shlex
import subprocess
from functools import partial

import numpy as np
from common import data, show, timed

import remtide as rt


def main(folder):
    from hyperevents import EXACT, OF_WHOLE_SETS, read

    events = read(folder)
    rows = []
    for name, formula in {"exact": EXACT, "whole sets": OF_WHOLE_SETS}.items():
        rt.fit(events.between(None, "2000-06-01"), formula, model="multicast")  # so that nothing is compiled below
        seconds, fit = timed(partial(rt.fit, events, formula, model="multicast"), 3)
        rows.append({"model": name, "terms": len(fit.terms), "messages": fit.n_events, "seconds": seconds})
    if command := os.environ.get("EVENTNET"):
        seconds, _ = timed(lambda: subprocess.run(shlex.split(command), check=True, stdout=subprocess.DEVNULL))
        rows[-1] |= {"eventnet s": seconds, "ratio": seconds / rows[-1]["seconds"]}
    show(rows)

    # What sampling costs: where the exact answer is known, and between two samples where it is not.
    gaps = []
    for name, formula, other in [("from exact", EXACT, {}), ("from 400 sets", OF_WHOLE_SETS, {"controls": 400})]:
        sampled, better = (rt.fit(events, formula, model="multicast", **each) for each in ({"controls": 100}, other))
        in_errors = np.abs(sampled.coef - better.coef) / better.table()["std_error"].to_numpy()
        gaps.append({"100 sampled sets": name, "largest gap, in standard errors": in_errors.max()})
    show(gaps)


if __name__ == "__main__" and (path := data("enron.csv.gz")):
    main(path.parent)
