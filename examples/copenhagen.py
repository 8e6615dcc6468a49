"""Who calls whom among Copenhagen's students, and when they hang up."""

import argparse
from pathlib import Path

import polars as pl

import remtide as rt

STARTS = """
    inertia(scaling="log", half_life="7d") + reciprocity(scaling="log", half_life="7d") + tie("friends")
    + reciprocity(unique=True, window="10m") + outdegreeSender(scaling="log", half_life="7d")
"""
ENDS = 'elapsed(scaling="log") + inertia(scaling="log", by_duration=True, half_life="7d") + tie("friends")'


def read(folder):
    # A missed call has the duration -1. It happened, and kept nobody on the line.
    calls = pl.read_csv(folder / "copenhagen_calls.csv").with_columns(pl.col("duration").clip(0))
    friends = pl.read_csv(folder / "copenhagen_friends.csv")
    friends = pl.concat([friends, friends.select(sender="receiver", receiver="sender", friends="friends")]).unique()
    return rt.read_events(
        calls,
        "timestamp",
        "caller",
        "callee",
        time_unit="s",
        duration="duration",
        duration_unit="s",
        join=True,  # a few calls were logged within others
        dyads=friends,
        roster="events",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds copenhagen_calls.csv and copenhagen_friends.csv")
    print(rt.fit(read(parser.parse_args().data), STARTS, ending=ENDS))
