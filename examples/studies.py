"""The three studies of Vieira, Leenders and Mulder: their events, formulas and batches."""

import argparse
from pathlib import Path

import remtide as rt


def standardised(*names):
    return " + ".join(f'{name}(scaling="std")' for name in names)


ENRON = standardised(
    "outdegreeSender", "indegreeSender", "outdegreeReceiver", "indegreeReceiver", "inertia", "reciprocity"
)
BIKES = standardised("outdegreeSender", "indegreeReceiver", "reciprocity", "inertia")
ICEWS = standardised("outdegreeSender", "indegreeReceiver", "inertia", "reciprocity") + " + psABBA() + psABXA()"


def enron_events(path):
    return rt.read_events(path).between("2000-01-01", "2002-01-01")


def bike_events(path):
    return rt.read_events(path).top_actors(50).during_hours(9, 19).between("2023-07-01", "2023-08-01")


def arguments(description, file_name):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help=f"{file_name}, or the folder that holds it")
    parser.add_argument("--out", type=Path, help="write a report to this folder")
    parser.add_argument("--paper", action="store_true", help="use the paper's discount of 0.99")
    found = parser.parse_args()
    found.data = found.data / file_name if found.data.is_dir() else found.data
    found.dynamics = rt.Discount(0.99) if found.paper else "auto"
    return found


def present(fit, horizon, out):
    forecast = fit.forecast(horizon, seed=1)
    print(fit.summary(), forecast.summary(), sep="\n\n", end="\n\n")
    if out:
        print("Wrote", rt.write_report(fit, out, forecast))
