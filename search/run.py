"""`python -m search.run`: the same as `segfront run`."""

import sys

if __name__ == "__main__":
    from search.cli.main import main

    main(["run", *sys.argv[1:]], prog_name="segfront")
else:
    from search.driver.session import run

    # Importing this module binds `search.run`, which must go on being the function.
    sys.modules[__name__] = run  # type: ignore[assignment]
