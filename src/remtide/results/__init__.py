"""The public functions and their results: each a thin layer that joins the packages below."""
