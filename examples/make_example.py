"""Simulate the bundled example, whose true effects are known.

python examples/make_example.py src/remtide/example.csv
"""

import sys

import numpy as np
import polars as pl

import remtide as rt
from remtide.results.simulating import EXAMPLE_FORMULA

WEEKS = 26
# A row for each week. Inertia rises steadily, and reciprocity drops at the start of the 17th week.
TRUTH = np.column_stack(
    [np.full(WEEKS, -14.9), np.linspace(0.1, 0.7, WEEKS), np.where(np.arange(WEEKS) < 16, 0.6, 0.0)]
)


def simulate() -> pl.DataFrame:
    actors = [f"{team}{number}" for team in "ABC" for number in range(1, 9)]
    events = rt.simulate(EXAMPLE_FORMULA, TRUTH, actors, start="2024-01-01", end="2024-07-01", seed=1)
    return events.table().with_columns(pl.col("time").dt.truncate("1s"))


if __name__ == "__main__":
    simulate().write_csv(sys.argv[1], datetime_format="%Y-%m-%d %H:%M:%S")
