"""Standard errors that survive messages, bursts and differences between actors."""
