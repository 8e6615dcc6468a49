"""What a fitted model gets wrong, and how much each of its terms matters."""
