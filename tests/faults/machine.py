"""A user who isn't root, with an engine and disks that may be broken. Every path has a space and an accent."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import docker
import psutil
from uv import find_uv_bin

from pinbench.build.index import pypi_url
from pinbench.runtimes.engine import ENGINE_FAULTS
from tests.support.cli import FIXTURES, ROOT, eventually

USER = 65534


class Engine:
    def __init__(self, folder):
        self._folder, self.address = folder, f"unix://{folder}/docker.sock"

    def start(self):
        places = [f"--{name}={self._folder / name}" for name in ("data-root", "exec-root", "pidfile")]
        no_network = ["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"]
        with (self._folder / "log").open("a") as log:
            command = ["dockerd", f"--host={self.address}", f"--group={USER}", *places, *no_network]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        self.client = eventually(self._connect, 90)
        assert self.client, (self._folder / "log").read_text()[-2000:]

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def _connect(self):
        with contextlib.suppress(*ENGINE_FAULTS):
            return docker.DockerClient(self.address)


class Machine:
    def __init__(self, root):
        self.root, self.home = root, root / "Zoë at home"
        self.cache, self.temporary, self.results = (self.home / f"my {name} é" for name in ("cache", "tmp", "results"))
        for folder in (self.home, self.cache, self.temporary, self.results):
            folder.mkdir()
            os.chown(folder, USER, USER)
        (root / "engine").mkdir()
        self.engine = Engine(root / "engine")
        self._variables = os.environ | {"HOME": str(self.home), "TMPDIR": str(self.temporary), "PYTHONPATH": ""}
        self._variables |= {"PINBENCH_CACHE": str(self.cache), "PINBENCH_LOCK": str(self.home / "lock")}
        self._variables |= {"DOCKER_HOST": self.engine.address, "PIP_INDEX_URL": pypi_url()}
        self._install = root / "installed é"
        (self.home / "my bench").mkdir()
        self.workload = shutil.copy(FIXTURES / "workloads" / "injected.py", self.home / "my bench")

    def install(self):
        """As root, so that to the user it is read-only. The tests' own Python may be out of that user's reach."""
        uv = [find_uv_bin(), "--quiet", "--system-certs", "--no-config"]
        subprocess.run([*uv, "venv", "--python=/usr/bin/python3", self._install], check=True)
        options = [f"--python={self._install}", f"--default-index={pypi_url()}", "--compile-bytecode"]
        subprocess.run([*uv, "pip", "install", *options, "--reinstall-package=pinbench", ROOT], check=True)

    def start(self, arguments, output, variables=None):
        return subprocess.Popen(
            [self._install / "bin" / "pinbench", *map(str, arguments)],
            user=USER,
            group=USER,
            extra_groups=[],
            cwd=self.home,
            stdout=output,
            stderr=output,
            env=self._variables | (variables or {}),
        )

    def processes(self):
        """The user's, here or in a container."""
        found = []
        for process in psutil.process_iter(["uids"]):
            with contextlib.suppress(psutil.Error, OSError):
                places = f"{process.cwd()} {Path(f'/proc/{process.pid}/mountinfo').read_text()}"
                in_container = f"{self.root}/engine/data-root/overlay2" in places.splitlines()[0]
                if process.info["uids"].real == USER and (process.cwd().startswith(str(self.root)) or in_container):
                    found.append(process)
        return found

    @contextlib.contextmanager
    def small_disk(self, folder):
        """Gives a function that fills it."""
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size=4m,uid={USER}", "tmpfs", folder], check=True)

        def fill():
            with contextlib.suppress(OSError):
                (folder / "ballast").write_bytes(bytes(5 << 20))

        try:
            yield fill
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def new_machine(base_image):
    # Directly under /tmp, because a socket's path must be short, and pytest's folders keep other users out.
    root = Path(tempfile.mkdtemp(prefix="faults-", dir="/tmp"))
    root.chmod(0o755)
    machine = Machine(root)
    machine.install()
    machine.engine.start()
    try:
        machine.engine.client.images.load(base_image.save(named=True))
        yield machine
    finally:
        machine.engine.stop()
        shutil.rmtree(root, ignore_errors=True)
