"""Train, validation, test and folds, without leaks. Imports the rest of `data`."""
