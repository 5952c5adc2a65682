"""How a predicted mask is compared with the truth. Imports `spaces`; never torch."""
