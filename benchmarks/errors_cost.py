"""What the default errors cost: whole fits with them, over the same fits with errors="model"."""

from common import LOG_TERMS, data, heavy_tailed, show, timed
from studies import ENRON, ICEWS, enron_events

import remtide as rt


def cost(name, fit, repeats=3):
    used = fit("auto").errors
    model, auto = (timed(lambda errors=errors: fit(errors), repeats)[0] for errors in ("model", "auto"))
    return {"fit": name, "errors": used, "model s": model, "default s": auto, "ratio": auto / model}


def static(events, formula, **options):
    return lambda errors: rt.fit(events, formula, errors=errors, **options)


def dynamic(events, formula, batch, **options):
    def fit(errors):
        found = rt.fit_dynamic(events, formula, batch, errors=errors, **options)
        found.states()
        return found

    return fit


small = rt.read_events(heavy_tailed(3000, 50))
large = rt.read_events(heavy_tailed(300_000, 10_000))
rows = [
    cost("3,000 events, 50 actors", static(small, LOG_TERMS), 15),
    cost("300,000 events, 10,000 actors", static(large, LOG_TERMS)),
    cost("the same, receiver choice", static(large, 'inertia(scaling="log")', model="receiver")),
    cost("the same, 100 batches", dynamic(large, LOG_TERMS, 3000), 1),
]
if path := data("enron.csv.gz"):
    events = enron_events(path)
    rows += [
        cost("Enron, default model", static(events, None)),
        cost("Enron, the study's formula", static(events, ENRON)),
        cost("Enron by month, Discount", dynamic(events, ENRON, "1mo", dynamics=rt.Discount())),
        cost("Enron by month, learned", dynamic(events, ENRON, "1mo")),
    ]
if path := data("collegemsg.csv.gz"):
    events = rt.read_events(path)
    rows += [
        cost("CollegeMsg", static(events, LOG_TERMS)),
        cost("CollegeMsg by week", dynamic(events, LOG_TERMS, "1w")),
    ]
if path := data("icews_india_2018.csv.gz"):
    rows.append(cost("ICEWS by month", dynamic(rt.read_events(path), ICEWS, "1mo")))
show(rows)
