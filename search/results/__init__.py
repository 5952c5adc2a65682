"""Reading and querying a run folder. Imports `pareto`; no Ray or Optuna, and torch only late."""
