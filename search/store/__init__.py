"""Writing the run folder: study, weights, tables. Imports `config`, `scheduling`, `results`."""
