import pytest

# For a test that is too long to run in both runtimes at every change.
DOCKER_IN_MATRIX = pytest.mark.parametrize(
    "runtime", ["local", pytest.param("docker", marks=pytest.mark.matrix)], indirect=True
)
