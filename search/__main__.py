"""`python -m search`: the same as `segfront`."""

from search.cli.main import main

main(prog_name="python -m search")
