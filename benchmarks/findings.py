"""Which effects change in the three studies, by the model's own errors and by the default ones."""

from common import data, show
from studies import BIKES, ENRON, ICEWS, bike_events, enron_events

import remtide as rt


def findings(name, events, *options):
    naive, robust = (rt.fit_dynamic(events, *options, errors=errors) for errors in ("model", "auto"))
    print(f"{name}: {robust.errors} errors, seasons {robust.periods}")
    show(robust.table().with_columns(p_model=naive.table()["p_constant"]))
    print(*robust.sentences(), robust.summary().blocks[2], sep="\n", end="\n\n")


if path := data("enron.csv.gz"):
    findings("Enron", enron_events(path), ENRON, "1mo")
if path := data("bikes_2023_07.csv.gz"):
    findings("bikes", bike_events(path), BIKES, "1h", [10, 70])
if path := data("icews_india_2018.csv.gz"):
    events = rt.read_events(path)
    findings("ICEWS, top 50", events.top_actors(50), ICEWS, "1mo")
    findings("ICEWS, all", events, ICEWS, "1mo")
