"""Files and frames to tables, names, numbers and times. Everything that remtide guesses about input is here."""
