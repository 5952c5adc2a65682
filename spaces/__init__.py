"""What can be searched: settings, candidates and the tables of names. No torch."""
