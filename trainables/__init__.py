"""How one candidate is trained and scored. No Ray, no Optuna."""
