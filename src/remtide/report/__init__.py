"""Summaries, plots and the HTML page. Everything here works from plain tables."""
