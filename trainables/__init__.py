"""How one candidate is trained, scored and used. Imports `spaces`; never Ray or Optuna."""
