"""From folders of photos and masks to checked pairs, a split and decoded arrays. No torch."""
