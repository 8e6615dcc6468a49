"""Whom Enron's employees wrote to, with each message's receivers as one set: Lerner and Lomi's model."""

import argparse
from pathlib import Path

import polars as pl

import remtide as rt

TRAITS = {
    "female": pl.col("gender") == "Female",
    "senior": pl.col("seniority") == "Senior",
    "legal": pl.col("department") == "Legal",
    "trading": pl.col("department") == "Trading",
}
MEMORY = 'half_life="7d", scaling="sqrt"'

# Terms of dyads add up over the receivers, so the sum over all sets is exact.
OF_DYADS = [
    *(f"{name}({MEMORY})" for name in ("reciprocity", "otp", "itp", "isp", "osp")),
    *(f'receive("{trait}")' for trait in TRAITS),
    'difference("female")',
    'difference("senior")',
    'same("department")',
]
EXACT = " + ".join([f"inertia({MEMORY})", f"indegreeReceiver({MEMORY})", f"outdegreeReceiver({MEMORY})", *OF_DYADS])

OF_WHOLE_SETS = " + ".join(
    [
        f"exactRepetition({MEMORY})",
        f"unorderedRepetition({MEMORY})",
        *(f"subsetRepetition(order={order}, {MEMORY})" for order in (1, 2, 3)),
        *(f"senderSubsetRepetition(order={order}, {MEMORY})" for order in (1, 2)),
        *(f"receiverInteraction(order={order}, {MEMORY})" for order in (0, 1, 2)),
        *(f'heterophily("{trait}")' for trait in ("female", "senior", "department")),
        *(f"{term}:perReceiver()" for term in OF_DYADS),
    ]
)


def read(folder):
    people = pl.read_csv(folder / "enron_actors.csv").select("actor", "department", **TRAITS)
    return rt.read_events(folder / "enron.csv.gz", message="message", actors=people)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds enron.csv.gz and enron_actors.csv")
    events = read(parser.parse_args().data)
    for formula in (EXACT, OF_WHOLE_SETS):
        print(rt.fit(events, formula, model="multicast"), end="\n\n")
