import pytest

from benchmarks.synthetic_run import write_run
from search.results.folder import load_run


@pytest.fixture(scope="session")
def searched(tmp_path_factory):
    """A run of 60 trials. Tests only read it."""
    return load_run(write_run(tmp_path_factory.mktemp("searched")))
