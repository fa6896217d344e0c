"""What the host, a supervisor, a worker and an adapter say to each other. mypy holds all four to it.

An order and its reply are each one line of JSON, on a socket that no framework prints to. An order is the name of a
method here, with its arguments. At run time every one of these types is a plain dict, since Python 3.6 has no others.
"""

import json
import socket
from typing import TYPE_CHECKING, Any, Dict, Iterator, List, Optional, Sequence, Union

if TYPE_CHECKING:
    from typing import Literal, Protocol, TypedDict
else:
    Protocol, TypedDict = object, dict

PY_SPY = "py-spy"
"""Where the host puts it in the workers' folder."""

Layer = Dict[str, Any]
"""The fields of the host's class of that name. Its attributes depend on its op."""


class Placement(TypedDict):
    devices: Sequence[str]
    modes: Dict[str, str]


class GraphSpec(Placement):
    kind: 'Literal["graph"]'
    layers: List[Layer]
    phase: str
    batch: int
    dtype: str
    input_gradient: bool
    tensors: str
    reference: str
    """Those two are folders."""
    epoch_size: Optional[int]
    clip: Optional[float]
    checked_batch: int
    """Those three are for a training step."""


class DecoderSpec(Placement):
    kind: 'Literal["decoder"]'
    graph: GraphSpec
    """It reads the prompt and the tokens that follow at once, with no cache."""
    phase: str
    prompt: int


class ModelInput(TypedDict):
    name: str
    dtype: str
    shape: List[int]
    low: int
    high: int
    """Its values are seeded, from `low` up to `high`."""
    counts: bool
    """Whether they count up from `low` along its last axis instead."""


class ModelSpec(Placement):
    kind: 'Literal["onnx_model", "gguf_model", "hf_model"]'
    path: str
    inputs: List[ModelInput]
    batch: Optional[int]
    """None where no axis is known to be the batch."""
    phase: Optional[str]
    prompt: int
    """Those two are for text generation, whose one input holds the prompt and what follows."""
    dtype: str
    modules: List[str]
    """Those under test."""


class SparseSpec(Placement):
    kind: 'Literal["sparse"]'
    matrix: str
    columns: int
    outputs: int
    batch: int
    transposed: bool
    kept_row: Optional[int]
    dense: bool


class LoaderSpec(Placement):
    kind: 'Literal["loader"]'
    images: str
    count: int
    height: int
    width: int
    crop: int
    mean: int
    deviation: int
    batch: int
    epoch_size: int
    workers: int
    training: Optional[GraphSpec]
    """The step that it feeds."""


class CopiedFiles(TypedDict):
    """Where the copy of a user's workload lies."""

    copy: str
    folder: str
    current_folder: Optional[str]
    checkout: Optional[str]
    modules: List[str]
    data: Optional[str]
    elsewhere: List[str]


class CallableSpec(CopiedFiles):
    kind: 'Literal["callable"]'
    file: str
    function: str
    arguments: Dict[str, Any]


class AsvSpec(CopiedFiles):
    kind: 'Literal["asv"]'
    package: str
    name: str
    index: int


class CommandSpec(CopiedFiles):
    kind: 'Literal["command"]'
    command: str
    metric: Optional[str]
    unit: Optional[str]


class ScriptFile(CopiedFiles):
    file: str
    arguments: List[str]


class ScriptSpec(ScriptFile):
    kind: 'Literal["script"]'


class TimerSpec(ScriptFile):
    kind: 'Literal["timer"]'
    timer: int
    """How many of the script's timers run before it."""


class PytestSpec(CopiedFiles):
    kind: 'Literal["pytest"]'
    files: List[str]
    options: List[str]
    test: str


AdapterSpec = Union[GraphSpec, DecoderSpec, ModelSpec, SparseSpec, LoaderSpec]
Spec = Union[AdapterSpec, CallableSpec, AsvSpec, CommandSpec, ScriptSpec, TimerSpec, PytestSpec]


class Identity(TypedDict):
    version: Optional[str]
    commit: Optional[str]
    flags: Dict[str, str]


class Prepared(TypedDict):
    """Mostly the fields of `Work` with these names."""

    loops: Optional[int]
    warnings: Sequence[str]
    compile_seconds: Optional[float]
    reads_clock: bool
    has_state: bool
    writes: bool
    """Whether importing, setting up or rehearsing wrote to any file."""


class Timings(TypedDict):
    seconds: List[float]
    preempted: Optional[List[float]]
    elapsed: float
    items: Optional[int]
    has_helpers: bool


class Figure(TypedDict):
    """One that the work itself prints or returns."""

    value: float
    unit: Optional[str]
    """None for seconds."""
    is_rate: bool
    """Whether those seconds are the inverse of what was printed."""
    rounding: float
    """How far printing may have moved it, as a share."""


class Spans(TypedDict):
    """Seconds."""

    imports: float
    first_call: float


class FirstUse(TypedDict):
    timed: Spans
    undisturbed: Optional[Spans]
    """Less the time that other programs took, where that can be told."""


class ColdStart(FirstUse):
    peak_memory_bytes: int


class Kept(TypedDict):
    """Bytes, as the allocators count them and as the kernel does."""

    allocated: int
    resident: int
    is_late: bool
    """Whether a brief process would have stopped before."""


class Outputs(TypedDict):
    outputs: Any
    figures: Dict[str, Figure]
    peak_memory_bytes: Optional[int]
    waiting_share: Optional[float]
    first_output: Any
    returned: Dict[str, Any]
    cached_share: Optional[float]


class Observed(TypedDict):
    python: str
    libraries: List[Dict[str, Any]]
    """Each has the fields of a result's library."""
    packages: Dict[str, str]
    shadowed: List[str]
    cpus: List[int]
    thread_limit: Optional[int]
    variables: Dict[str, str]


class Listed(TypedDict):
    """A workload that only running the user's code can find."""

    name: str
    params: Dict[str, List[str]]
    files: List[str]
    is_figure: bool
    """Whether the work gives its own."""
    unit: Optional[str]
    """Of that figure, unless it is a time."""
    timer: Optional[int]


class Recorder(TypedDict):
    tool: 'Literal["python", "native", "peak", "clock"]'
    """py-spy without native frames or with them, tracemalloc, or only a clock."""
    region: 'Literal["iterations", "all", "imports", "no imports", "clocked"]'
    """The samples that count. `clocked` is between a script's readings of a clock, or else outside its imports."""
    rate: int
    most_seconds: int
    """Of native samples, each of which stops the process for a while."""


class Frame(TypedDict):
    name: str
    file: str
    line: Optional[int]
    function: str
    """The same for one function in two builds."""
    statement: int
    """A hash of the line's text, where the frame stands for a line."""
    is_native: bool


class Profile(TypedDict):
    frames: List[Frame]
    stacks: List[List[int]]
    """Places in `frames`, the outermost first. Samples are in their order, and one that does not count is empty."""
    amounts: List[float]
    """Each stack's bytes, or the weight of its sample, which is at most 1."""
    unseen: float
    """How many more bytes any line may have."""
    seconds: float
    """How long it was recorded."""
    pause_seconds: float
    """How long a sample of its deeper stacks stops the process, and at least a third of the longest pause."""


class Ending(TypedDict):
    status: int
    log: str


class WorkerOrders(Protocol):
    def identify(self, *, package: Optional[str], devices: Sequence[str]) -> Identity:
        """Import the framework, use it on a device, and say which it is."""

    def mark(self, *, text: str) -> None:
        """Put a line into the log, after all that libraries have printed so far."""

    def load(self, *, specs: List[Spec]) -> None:
        """Only import what these cases need. `prepare` then names one of them."""

    def move(self, *, source: List[int], cpus: List[int]) -> None:
        """Its threads that run on `source`."""

    def become_parent(self) -> bool:
        """After `load`. If it can, it takes no more orders and only forks. Each fork gives this answer again."""

    def prepare(self, *, spec: Spec) -> Prepared: ...

    def list_benchmarks(self, *, spec: Spec) -> List[Listed]: ...

    def move_code(self) -> None:
        """To physical memory of this process's own."""

    def time(self, *, samples: int, loops: int, patience: Optional[float] = None) -> Timings:
        """It takes fewer samples if `patience` seconds pass first."""

    def peak_memory_bytes(self) -> Optional[int]: ...

    def outputs(self) -> Outputs: ...

    def start_cold(self, *, spec: Spec) -> ColdStart:
        """Prepare the work from empty caches, with no rehearsal, and call it."""

    def grow(self, *, is_brief: bool) -> List[Kept]:
        """The memory that is kept after 1, 2, 4 and so on calls of the prepared work."""

    def profile(self, *, spec: Spec) -> Dict[str, List[float]]:
        """Prepare the work, and give each operator's calls and seconds in one warm iteration."""

    def start_recording(self, *, spec: Spec, recorder: Recorder) -> None:
        """Of the prepared work, whose iterations `time` then runs."""

    def stop_recording(self) -> Profile: ...

    def record_run(self, *, spec: Spec, recorder: Recorder, in_children: bool, is_cold: bool) -> Profile:
        """Prepare the work and call it once. With `in_children`, the Pythons that it starts are recorded."""

    def record_growth(self, *, spec: Spec) -> Profile:
        """What each call of the prepared work keeps."""

    def observe(self, *, modules: List[str], cores: Dict[str, str]) -> Observed:
        """`cores` gives a framework's name for the start of its file's."""


class SupervisorOrders(Protocol):
    def start(self, *, variables: Dict[str, str], cpus: List[int], is_parent: bool) -> int:
        """Gives the new worker's process id."""

    def fork(self, *, pid: int) -> int:
        """Gives the fork's process id, or 0 if there is none."""

    def suspend(self, *, pid: int) -> None: ...

    def resume(self, *, pid: int) -> None: ...

    def watch_memory(self, *, pid: int, with_worker: bool) -> None:
        """From now on, follow the sum over its child processes."""

    def watched_peak_bytes(self, *, pid: int) -> int: ...

    def end(self, *, pid: int) -> Ending: ...


def received(connection: socket.socket) -> Iterator[Dict[str, Any]]:
    """Ends when the host hangs up, or dies."""
    for line in connection.makefile("rb"):
        yield json.loads(line.decode())


def reply(connection: socket.socket, outcome: str, value: object) -> None:
    """The outcome is `answer`, or else `error` or `unsupported` with a message."""
    connection.sendall(json.dumps({outcome: value}).encode() + b"\n")
