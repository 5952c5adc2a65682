"""The Optuna sampler, which knows nothing of segmentation. Imports `pareto`."""
