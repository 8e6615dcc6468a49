"""The catalogue of effects, and formulas to terms."""
