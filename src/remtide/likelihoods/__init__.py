"""The families of likelihood, and their evidence: exactly from the engine, or from explicit rows."""
