"""From a mask file's values to foreground and ignored pixels. Imports `photos`."""
