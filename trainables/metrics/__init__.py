"""How a predicted mask is compared with the truth. No torch."""
