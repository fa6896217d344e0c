"""A real Slurm cluster of two nodes on this machine's loopback, with accounting off."""

import contextlib
import getpass
import os
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support.cli import eventually

NODES = ("first", "second")
SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin"
_CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[2]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
TaskProlog={folder}/prolog
MpiDefault=none
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/controller.pid
SlurmctldLogFile={folder}/controller.log
SlurmdSpoolDir={folder}/%n
SlurmdPidFile={folder}/%n.pid
SlurmdLogFile={folder}/%n.log
NodeName=first NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[0]} CPUs=2
NodeName=second NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs=2
PartitionName=main Nodes=ALL Default=YES
PartitionName=shared Nodes=ALL OverSubscribe=FORCE
"""


def queue(columns="%i %T"):
    return subprocess.check_output(["squeue", "--noheader", "--array", f"--format={columns}"], text=True).splitlines()


def finished_jobs():
    """Slurm remembers them for five minutes."""
    listed = subprocess.check_output(["scontrol", "--oneliner", "show", "jobs"], text=True).splitlines()
    return [dict(field.split("=", 1) for field in line.split() if "=" in field) for line in listed if "JobId" in line]


@contextlib.contextmanager
def two_nodes():
    """Gives the value of SLURM_CONF."""
    # Directly under /tmp, because a socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        _configure(folder)
        variables = os.environ | {"SLURM_CONF": f"{folder}/slurm.conf", "PATH": SEARCH_PATH}

        def start(*command):
            daemon = stack.enter_context(subprocess.Popen(command, env=variables, stderr=subprocess.DEVNULL))
            stack.callback(daemon.terminate)

        files = (f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed"))
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        assert eventually((folder / "munge.socket").exists)
        start("slurmctld", "-D")
        for node in NODES:
            start("slurmd", "-D", "-N", node)
        idle = ["sinfo", "--noheader", "--partition=main", "--states=idle", "--responding", "--format=%D %t"]
        assert eventually(lambda: subprocess.run(idle, env=variables, capture_output=True).stdout == b"2 idle\n", 60)
        yield variables["SLURM_CONF"]


def _configure(folder):
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)]
    facts = {"host": socket.gethostname().partition(".")[0], "user": getpass.getuser(), "ports": ports}
    (folder / "slurm.conf").write_text(_CONFIGURATION.format(folder=folder, **facts))
    # Real nodes have a /tmp each, and so a lock each.
    (folder / "prolog").write_text(f'#!/bin/sh\necho "export PINBENCH_LOCK={folder}/$SLURMD_NODENAME.lock"\n')
    (folder / "prolog").chmod(0o755)
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    for name in ("state", *NODES):
        (folder / name).mkdir()
