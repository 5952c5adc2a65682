"""What can be searched: settings, candidates and space files. Imports nothing else of ours."""
