"""What labelling tools write, drawn as classes. Imports `photos`, `pairs` and `text_files`."""
