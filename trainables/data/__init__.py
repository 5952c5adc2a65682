"""From folders to checked pairs, a split and decoded arrays. Imports `metrics`; never torch."""
