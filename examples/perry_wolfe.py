"""Perry and Wolfe's model of whom Enron's employees wrote to: 20 terms of attributes, and 16 of the past."""

import argparse
import itertools
from pathlib import Path

import polars as pl

import remtide as rt

MOST_RECEIVERS = 5
TRAITS = {
    "legal": pl.col("department") == "Legal",
    "trading": pl.col("department") == "Trading",
    "junior": pl.col("seniority") == "Junior",
    "female": pl.col("gender") == "Female",
}
# Past messages are counted by age. Each bin is four times as long as the one before, and the last holds all the rest.
EDGES = ["0s", *(f"{1800 * 4**k}s" for k in range(6)), "100y"]

TERMS = [
    *(f'receive("{trait}")' for trait in TRAITS),
    *(f'send("{sender}"):receive("{receiver}")' for sender in TRAITS for receiver in TRAITS),
    "inertia(unique=True)",
    "reciprocity(unique=True)",
    *(f"{name}(window={ages})" for name in ("inertia", "reciprocity") for ages in itertools.pairwise(EDGES)),
]


def fit(folder):
    messages = pl.read_csv(folder / "enron.csv.gz").filter(pl.col("n_receivers") <= MOST_RECEIVERS)
    people = pl.read_csv(folder / "enron_actors.csv").select("actor", **TRAITS)
    events = rt.read_events(messages, actors=people)
    return rt.fit(events, " + ".join(TERMS), "ordinal", model="receiver", start=messages["time"].min(), errors="model")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds enron.csv.gz and enron_actors.csv")
    print(fit(parser.parse_args().data).summary())
