"""The heads, backbones, losses and metrics, by name. Imports `spaces` only."""
