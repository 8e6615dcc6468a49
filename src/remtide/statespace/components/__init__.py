"""The ways in which coefficients can move. Each owns its named part of the state."""
