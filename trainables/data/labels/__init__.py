"""From a mask's values to foreground and ignored pixels. Imports `annotations` and `photos`."""
