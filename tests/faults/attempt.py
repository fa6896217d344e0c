"""One command on the faulty workload, and what must hold after it."""

import contextlib
import json
import tempfile
import time

import pinbench as api
from pinbench.results.run import runs_of
from tests.support.cli import eventually
from tests.support.plans import SIX

CASES = ("a", "b")


class Job:
    """A command, and the moment for its fault, chosen by a seed."""

    def __init__(self, machine, random, runtime=None):
        self.machine, self.random = machine, random
        self.runtime = runtime or random.choice(["local", "docker"])
        self.command = random.choice(["run", "run", "compare"])
        # A case, one of its processes, and a call: 0 is the setup, the first are the warm-up, and later ones are timed.
        self.moment = [random.choice(CASES), random.randint(1, 6), random.choice([0, 1, 2, 20])]
        # The first case's first process on each side only observes the build, for an iteration or two.
        self._sides = 1 if self.command == "run" else 2
        self.is_in_probe = self.moment[0] == CASES[0] and self.moment[1] <= self._sides
        # A process of a pair may make no more than seven calls.
        self.moment[2] = min(self.moment[2], 2 if self.is_in_probe else 7 if self._sides > 1 else 20)
        self.output = machine.results / "résultat 1.json"
        self.output.unlink(missing_ok=True)
        self._told = set()

    def __repr__(self):
        return f"{self.command} in {self.runtime}, at {self.moment}"

    @property
    def arguments(self):
        setups = [SIX] if self.command == "run" else [SIX, f"A=1 {SIX}", "--fail-on=none", "--threshold=90%"]
        workload = ("-w", self.machine.workload, "--threads", "1", "--timeout", "60s")
        return [self.command, *setups, *workload, "--runtime", self.runtime, "-o", self.output]

    def attempt(self, action=None, *more, at_moment=None, at_start=None, variables=None):
        """Gives the status and the output. `at_moment` and `at_start` get the running process."""
        fault, reached = json.dumps({"moment": self.moment, "action": action} if action else {}), set()
        with tempfile.TemporaryFile("w+") as said:
            process = self.machine.start([*self.arguments, *more], said, variables)
            if at_start:
                at_start(process)
            deadline = time.monotonic() + 600
            while process.poll() is None and time.monotonic() < deadline:
                for home in self._homes(process, fault):
                    if (home / "reached").exists() and home not in reached:
                        if at_moment and not reached:
                            at_moment(process)
                        reached.add(home)
                        with contextlib.suppress(FileNotFoundError):
                            (home / "go").touch()
                time.sleep(0.02)
            process.kill()
            said.seek(0)
            status, text = process.wait(), said.read()
        assert bool(reached) == bool(action), text
        assert "Traceback" not in text.replace("  Traceback", ""), text
        return status, text

    def measured(self):
        """The samples of each finished case in the result, which must be whole if it is there."""
        if not self.output.exists():
            return {}
        first = runs_of(api.load(self.output))[0] if self.command == "run" else api.load(self.output).a
        return {case.workload[-1]: case.replicates for case in first.cases if case.status == "ok" and case.replicates}

    def assert_finished_processes_are_kept(self):
        case, process, _ = self.moment
        finished = (process - 1) // self._sides - (case == CASES[0])
        assert len(self.measured().get(case, ())) >= finished

    def assert_recovers(self):
        assert eventually(lambda: not self.machine.processes(), 20), [p.cmdline() for p in self.machine.processes()]
        self.measured()
        status, said = self.attempt()
        assert (status, set(self.measured())) == (0, set(CASES)), said
        self.assert_nothing_is_left()
        return said

    def assert_nothing_is_left(self):
        machine = self.machine
        assert [*machine.temporary.glob("pinbench-*"), *machine.results.glob(".*")] == []
        assert self.runtime == "local" or machine.engine.client.api.containers(all=True) == []
        assert machine.processes() == []

    def _homes(self, process, fault):
        with contextlib.suppress(OSError):
            for home in self.machine.temporary.glob(f"pinbench-*-{process.pid}-*/work"):
                if home not in self._told:
                    self._told.add(home)
                    (home / "fault.new").write_text(fault)
                    (home / "fault.new").rename(home / "fault.json")
                yield home
