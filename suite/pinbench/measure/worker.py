"""The host's handle on one worker process."""

import signal
from collections.abc import Callable
from typing import Literal

from pinbench.measure.connection import Connection, Message
from pinbench.system.privacy import scrub

_LONGEST_CAUSE = 600


class CaseError(Exception):
    """One case cannot be measured. The run goes on."""

    def __init__(self, cause: str, log: str = "", status: Literal["failed", "unsupported"] = "failed") -> None:
        super().__init__(cause)
        self.log = log
        self.status = status


class Worker:
    def __init__(
        self, connection: Connection, supervise: Callable[[str], Message], seed: int, timeout_seconds: float
    ) -> None:
        self.seed = seed
        self._connection = connection
        self._supervise = supervise
        self._timeout_seconds = timeout_seconds
        self._ending: Message | None = None

    def ask(self, order: str, **arguments: object) -> Message:
        try:
            reply = self._connection.ask(order, self._timeout_seconds, **arguments)
        except TimeoutError:
            raise CaseError(
                f"The worker was silent for {self._timeout_seconds:g} s. If the case is that slow, raise --timeout.",
                self.end(),
            ) from None
        except ConnectionError:
            raise CaseError(self._cause_of_death(), self.end()) from None
        if "unsupported" in reply:
            raise CaseError(reply["unsupported"], status="unsupported")
        if "error" in reply:
            # MXNet appends its C++ stack to the message. The log keeps it.
            # It is scrubbed before it is shortened, since half a secret would not be recognised.
            cause = scrub(reply["error"].partition("Stack trace")[0].strip())
            raise CaseError(cause if len(cause) < _LONGEST_CAUSE else f"{cause[:200]} … {cause[-400:]}", self.end())
        return reply

    def suspend(self) -> None:
        """Stop its whole process group, because idle OpenMP threads spin."""
        self._supervise("suspend")

    def resume(self) -> None:
        self._supervise("resume")

    def end(self) -> str:
        """Kill it if it still lives, and give what it printed."""
        return str(self._ended()["log"])

    def _ended(self) -> Message:
        self._ending = self._ending or self._supervise("end")
        return self._ending

    def _cause_of_death(self) -> str:
        status = self._ended()["status"]
        if status == -signal.SIGKILL:
            return "The worker was killed, most likely for lack of memory. Try a smaller batch."
        if status < 0:
            return f"The worker crashed: {signal.strsignal(-status)} (signal {-status})."
        return f"The worker exited with status {status} before it had finished."
