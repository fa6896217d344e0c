import subprocess
import sys


def test_help_loads_no_slow_library():
    code = "import sys, pinbench.cli; pinbench.cli.exit_status(['run', '--help']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1].split()
    assert "click" in loaded
    assert not {"pydantic", "docker", "rich", "numpy", "git"}.intersection(loaded)
