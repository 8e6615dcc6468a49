"""The hospital's contacts: starts and ends beside remstats + remstimate and redeem."""

import numpy as np
import polars as pl
from common import data, run_r, show, timed

import remtide as rt

# By peer: the formulas of starts and of ends, its packages, and the contacts that it is given.
PEERS = {
    "remstats": (
        "activeDegreeDyad() + activeSharedPartners() + inertia(finished=True)",
        "activeDegreeDyad() + inertia(finished=True)",
        ["remify", "remstats", "remstimate"],
        2000,
    ),
    "redeem": (
        'inertia(scaling="log") + activeSharedPartners()',
        'inertia(scaling="log", finished=True) + activeSharedPartners()',
        ["redeem"],
        None,
    ),
    "redeem, with degrees": (
        'inertia(scaling="log") + activeSharedPartners() + totaldegreeDyad()',
        'inertia(scaling="log", finished=True) + activeSharedPartners() + totaldegreeDyad()',
        ["redeem"],
        None,
    ),
}
TICK = 20


def untied(contacts):
    """Each time is moved within its tick, since the packages order a tick's starts and ends in different ways."""
    actors = contacts["actor1", "actor2"].to_numpy()
    numbers = np.searchsorted(np.unique(actors), actors) + 1
    moves = np.random.default_rng(1).uniform(0, TICK / 2, (2, contacts.height))
    columns = {
        "time": contacts["time"].to_numpy() + moves[0],
        "actor1": numbers.min(axis=1),
        "actor2": numbers.max(axis=1),
        "end": (contacts["time"] + contacts["duration"]).to_numpy() + moves[1],
    }
    return pl.DataFrame(columns).sort("time")


def beside(peer, contacts):
    starts, ends, packages, most = PEERS[peer]
    table = untied(contacts[:most])

    def fit():
        events = rt.read_events(table, directed=False, ends="end")
        return rt.fit(events, starts, ending=ends, start=0, end=table["end"].max() + 1e-6, errors="model")

    seconds, found = timed(fit, 7)
    row = {"peer": peer, "contacts": table.height, "remtide s": seconds}
    if (theirs := run_r("durations_peer.R", packages, table, peer)) is not None:
        difference = np.abs(theirs["estimate"].to_numpy() - np.append(found.coef, found.ending.coef)).max()
        row |= {
            "peer s": theirs["seconds"][0],
            "ratio": theirs["seconds"][0] / seconds,
            "largest difference": difference,
        }
    return row


def with_and_without_durations(path):
    formula = 'psABAB() + inertia(scaling="log", window=120) + totaldegreeDyad(scaling="log", window=120)'
    fits = {how: rt.fit(rt.read_events(path, directed=False, duration=how), formula) for how in (False, "duration")}
    return [{"duration": str(how), "psABAB": fit.coef[1]} for how, fit in fits.items()]


if __name__ == "__main__" and (path := data("hospital_contacts.csv.gz")):
    show(with_and_without_durations(path))
    show([beside(peer, pl.read_csv(path)) for peer in PEERS])
