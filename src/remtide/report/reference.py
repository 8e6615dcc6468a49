"""The effect reference, from the declarations."""

import polars as pl

from remtide.effects.catalogue import CATALOGUE

_NETWORKS = {"d": "directed", "u": "undirected", "2": "two-mode"}


def list_effects() -> pl.DataFrame:
    """Every effect that a formula can use.

    Returns:
        A table of effect, family, the networks that it is for, its options and scalings, and its meaning.

    Example:
        >>> "inertia" in rt.list_effects()["effect"]
        True
    """
    return pl.DataFrame(
        {
            "effect": each.name,
            "family": each.family,
            "networks": ", ".join(_NETWORKS[letter] for letter in each.networks),
            "options": ", ".join(option for option in each.options if option != "scaling"),
            "scalings": ", ".join(each.scalings),
            "meaning": each.meaning,
        }
        for each in CATALOGUE.values()
    )


def effects_markdown() -> str:
    table = (
        list_effects()
        .drop("family")
        .with_columns(effect="`" + pl.col("effect") + "`")
        .select("effect", "meaning", pl.exclude("effect", "meaning"))
    )
    return "\n".join("| " + " | ".join(row) + " |" for row in (table.columns, ["---"] * table.width, *table.rows()))
