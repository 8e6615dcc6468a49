"""Simulating events one after another, on the same code for history that fitting uses."""
