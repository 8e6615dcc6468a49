"""The next event, from the same history code that fitting uses."""
