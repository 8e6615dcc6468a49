"""History and likelihood kernels: arrays in, evidence out. No effect is known here by name."""
