"""Effects that users define in their own scripts."""
