"""What every layer needs: errors, limits, threads, progress and safe writing."""
