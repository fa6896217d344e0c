import json
import os
import subprocess
import sys
import zipfile

import pytest
import uv

from tests.support.cli import ONE_PROCESS, ROOT, SMALL_CASE

pytestmark = pytest.mark.integration


def test_the_wheel_runs_the_main_job_outside_the_checkout(tmp_path):
    subprocess.run([uv.find_uv_bin(), "build", "--wheel", "--system-certs", "-o", tmp_path, ROOT], check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "installed")
    script = (
        "import pinbench.cli, pinbench.system as paths;"
        "assert all('installed' in path.parts for path in (paths.IMAGES, paths.SCHEMAS, paths.WORKER));"
        "pinbench.cli.main()"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, "run", "--runtime", "local", "--json", *SMALL_CASE, *ONE_PROCESS],
        env=os.environ | {"PYTHONPATH": str(tmp_path / "installed")},
    )
    assert json.loads(output)["cases"][0]["status"] == "ok"
