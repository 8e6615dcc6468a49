"""Every effect, each declared once. Fits, simulation, export and the reference all follow from these."""

from remtide.effects.catalogue import dyadic, lasting, sets
from remtide.effects.declaration import CATALOGUE

__all__ = ["CATALOGUE", "dyadic", "lasting", "sets"]
