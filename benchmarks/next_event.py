"""Who is next, under the protocol of the Temporal Graph Benchmark.

python benchmarks/next_event.py [validation]

The predictor is fitted to the events before the 85% quantile of time, and those after it are scored. With
`validation`, it is fitted up to the 70% quantile and scored up to the 85% one.
"""

import sys

import numpy as np
from common import data, show, timed

import remtide as rt

LOGS = {
    "Wikipedia": ("wikipedia_edits.csv.gz", {"two_mode": True}),
    "CollegeMsg": ("collegemsg.csv.gz", {}),
    "Enron": ("enron_tgb.csv.gz", {"self_loops": True}),
}
# The sender's partners from the latest back, and after them the others by when they last received.
LAST_PARTNER_FIRST = 'offset(1e6 * rrankSend()) + offset(-0.001 * ageReceiveReceiver(scaling="log"))'


def measured(name, events):
    quantiles = [0.7, 0.85] if sys.argv[1:] == ["validation"] else [0.85]
    start, *end = events.clock.stamps(np.quantile(events.records["time"], quantiles))
    fitting, predictor = timed(lambda: rt.fit_predictor(events, start))
    scoring, score = timed(lambda: predictor.score(start, *end))
    rule = rt.fit(events, f"outdegreeSender() + {LAST_PARTNER_FIRST}", "ordinal", *cheapest(events), model="actor")
    return {
        "data": name,
        "MRR": score.mrr,
        "last partner first": rule.score(start, *end).mrr,
        "in the top 10": score.hits(10),
        "seconds to fit": fitting,
        "to score": scoring,
    }


def cheapest(events):
    """A short period. The rule has no coefficient of the receiver to estimate, and a fit needs some period."""
    return events.clock.stamps(events.records["time"][[100, 1000]])


rt.fit_predictor(rt.example_events(), "2024-06-01").score()  # so that no time is that of compiling
show([measured(name, rt.read_events(data(file), **how)) for name, (file, how) in LOGS.items() if data(file)])
