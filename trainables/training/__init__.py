"""One rung of one trial, on one process or several. Imports the rest of `trainables`."""
