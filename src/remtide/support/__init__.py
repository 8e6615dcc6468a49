"""What every layer needs: errors, limits, memory, threads, progress, safe writing and compiling."""
