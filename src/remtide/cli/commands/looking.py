"""`describe` and `effects`."""

import textwrap
from functools import partial

import remtide as rt
from remtide.cli.options import EffectsScript, Files, Flag, Source, define_effects
from remtide.cli.output import events_json, show, show_json

_HELP_WIDTH = 100


def describe(files: Files, /, *, json: Flag = False, source: Source | None = None) -> None:
    """Show what a file holds, and suggest a batch length.

    For example:

        remtide describe rides.csv --time started_at --sender start_id --receiver end_id

    Args:
        json: Print JSON, and nothing else.
    """
    found = rt.describe((source or Source()).read(files))
    advice = {"busiest": found.busiest, "batch": found.batch, "why": found.why, "formula": found.formula}
    if json:
        show_json({"read": events_json(found.events), **found.facts, **advice})
    else:
        show(found)


def effects(*, effects: EffectsScript = None, json: Flag = False) -> None:
    """List the effects that a formula can use.

    For example:

        remtide effects

    Args:
        json: Print JSON, and nothing else.
    """
    define_effects(effects)
    table = rt.list_effects()
    if json:
        show_json(table)
        return
    entries = [
        "The candidate dyad is (i, j). W_ij sums earlier events from i to j; "
        "A->B is any event at the latest earlier time."
    ]
    indented = partial(textwrap.fill, width=_HELP_WIDTH, initial_indent="    ", subsequent_indent="    ")
    for row in table.to_dicts():
        options = f"Scalings: {row['scalings']}. Options: {row['options'] or 'none'}."
        entries.append(f"{row['effect']}  ({row['networks']})\n{indented(row['meaning'])}\n{indented(options)}")
    show(*entries)
