"""One start of a search, from the options to the report. Imports all of `search` but `cli`."""
