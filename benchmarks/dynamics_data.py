"""The learned dynamics on real data: one-step bands on Enron, and what learning costs."""

import numpy as np
from common import data, show, timed
from studies import BIKES, ENRON, ICEWS, enron_events

import remtide as rt


def one_step(fit):
    """How well each month's own estimate was predicted, from the fourth month on, its own error included."""
    errors = (fit.states("batch")["estimate"] - fit.states("predicted")["estimate"]).to_numpy().reshape(24, -1)[3:]
    cov = (fit.covariances("batch") + fit.covariances("predicted"))[3:]
    distances = (errors * np.linalg.solve(cov, errors[..., None])[..., 0]).sum(axis=1)
    inside = np.abs(errors) < 1.96 * np.sqrt(np.einsum("tpp->tp", cov))
    return {
        "coverage": inside.mean(),
        "mean log density": -(distances + np.linalg.slogdet(2 * np.pi * cov)[1]).mean() / 2,
    }


def learning_cost(name, events, formula, batch):
    seconds, fit = timed(lambda: rt.fit_dynamic(events, formula, batch, errors="model"))
    seconds += timed(fit.states)[0]
    filtering = timed(
        lambda: rt.fit_dynamic(
            events, formula, batch, dynamics=rt.Drift(0.01, 0, 0, 0, 0, False), errors="model"
        ).states()
    )[0]
    counts = fit.batches()["events"]
    sizes = {"batches": len(counts), "empty": (counts == 0).sum(), "seasons": str(fit.periods)}
    return {"data": name, **sizes, "learned s": seconds, "fixed dynamics s": filtering}


rt.fit_dynamic(rt.example_events(), ENRON, "1w").states()
rows = []
if path := data("enron.csv.gz"):
    events = enron_events(path)
    choices = {"auto": "auto", **{f"Discount({d})": rt.Discount(d) for d in (0.99, 0.5, 0.1, 0.05, 0.03, 0.02, 0.01)}}
    show(
        [
            {"dynamics": name, **one_step(rt.fit_dynamic(events, ENRON, "1mo", dynamics=each, errors="model"))}
            for name, each in choices.items()
        ]
    )
    rows.append(learning_cost("Enron by month", events, ENRON, "1mo"))
if path := data("icews_india_thin.csv.gz"):
    rows.append(learning_cost("thin ICEWS by week", rt.read_events(path), ICEWS, "1w"))
if path := data("bikes_2023_07.csv.gz"):
    rows.append(learning_cost("bikes by hour, around the clock", rt.read_events(path).top_actors(50), BIKES, "1h"))
show(rows)
