"""Radio calls in 17 networks of responders at the World Trade Center, each with its own effects around a mean."""

import argparse
from pathlib import Path

import polars as pl

import remtide as rt

FORMULA = """
    psABBA() + psABBY() + psABXA() + psABAY() + rrankReceive() + rrankSend() + totaldegreeReceiver(scaling="prop")
    + send("coordinator") + receive("coordinator")
"""


def fit(folder):
    # A call to everyone has no recipient.
    calls = pl.read_csv(folder / "wtc_calls.csv.gz").drop_nulls(["source", "recipient"])
    events = rt.read_events(
        calls, "number", "source", "recipient", sequence="network", actors=folder / "wtc_actors.csv"
    )
    return rt.fit(events, FORMULA, "ordinal", vary=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds wtc_calls.csv.gz and wtc_actors.csv")
    found = fit(parser.parse_args().data)
    print(found)
    found.plot_forest().savefig("wtc_forest.png")
