"""The run folder, and the questions that can be asked of it. No torch, Ray or Optuna."""
