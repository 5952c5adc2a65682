"""Which configuration to train next: the most expected hypervolume for the training time."""
