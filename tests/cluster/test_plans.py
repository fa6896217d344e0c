import json
import textwrap
import tomllib
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.cluster.plan import Plan
from pinbench.cluster.rows import build_matrix, measuring_matrix
from pinbench.measure.side import plan_sides
from pinbench.request.values import parse_rows
from pinbench.system import SCHEMAS
from pinbench.system.errors import UsageError
from tests.support.cli import ROOT, document, pinbench

PLAN = """
setups = ["mxnet", "pytorch"]
workloads = ["quick", "inference/resnet-50", "sparse/csr-dense"]
set = { batch = [1, 4], execution = ["eager", "compiled"], size = "small" }
threads = 1

[[exclude]]
setups = "pytorch"
workloads = "sparse"

[[exclude]]
workloads = "*/alexnet"
set = { batch = 4 }

[[exclude]]
set = { execution = "compiled", batch = 4 }
"""
DLBENCH = """flag:\tnightly\t# a label
tools:\tmxnet, torch
experiments: #<network type>; <network name>
{
#\tfc; fcn5; 1; 1; 4096; 40; 60000; 0.05
\tcnn;\tresnet;\t0,1;\t2;\t128;\t40;\t50000;\t0.01
\trnn;\tlstm;\t-1;\t1;\t64;\t20;\t-1;\t0.1
}
host_file:\tNone
cpu_count: 2
"""


def plan(text, name="p.toml"):
    Path(name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode(errors="replace"))
    return Plan(Path(name))


def cases(whole):
    sides = (side for row in whole.rows for side in plan_sides([row.setup], None, row.selection))
    return [(side.resolved.setup.recorded(), task.label) for side in sides for task in side.known_tasks]


def test_each_case_is_in_one_row_unless_it_is_excluded():
    found = cases(plan(PLAN))
    networks = [(setup, label.removesuffix(" dtype=float32")) for setup, label in found if "inference" in label]
    eager, compiled = (f"pytorch --threads 1 --set execution={mode}" for mode in ("eager", "compiled"))
    at_one = ["inference/alexnet batch=1", "inference/resnet-50 batch=1"]
    assert networks == [
        *(
            (setup, label)
            for setup in ("mxnet --threads 1", eager)
            for label in (*at_one, "inference/resnet-50 batch=4")
        ),
        *((compiled, label) for label in at_one),
    ]
    assert {setup for setup, label in found if "sparse" in label} == {"mxnet --threads 1"}


@pytest.mark.parametrize("text", [PLAN, (ROOT / "pinbench.toml").read_text()], ids=["test", "nightly"])
def test_a_plan_passes_its_schema(text):
    jsonschema.validate(tomllib.loads(text), json.loads((SCHEMAS / "plan.schema.json").read_bytes()))
    assert plan(text).rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [DLBENCH, DLBENCH.upper().replace("\n", "\r\n\r\n")], ids=["clean", "retyped"])
def test_a_config_of_dlbench_is_a_plan(text, encoding):
    rows = plan(text.encode(encoding), "d.config").rows
    assert [(row.name, row.group.set) for row in rows[::3]] == [
        ("mxnet --device gpu:0,1 --threads 2 -w training/resnet-56", {"batch": [128], "epoch_size": [50000]}),
        ("pytorch --device cpu --threads 2 -w training/lstm", {"batch": [64]}),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('setup = "mxnet"', "no key 'setup'. Did you mean setups.*The keys are setups, workloads"),
        (
            '[[group]]\n[[group]]\nrunners = "x"',
            r"\[\[group\]\] number 2: There is no key 'runners'. Did you mean runner",
        ),
        ("[group]", r"Start each with the line \[\[group\]\]"),
        ("threads = [1, 0]", "threads: .* 1, and it is 0"),
        ("setups = mxnet", "not TOML.*line 1"),
        ("setups = []", "setups: .*at least 1"),
        ('setups = "mxnte"', "setups: .*Did you mean mxnet"),
        ('workloads = "infrence"', "workloads: .*Did you mean inference"),
        ('devices = "tpu"', "devices: .*Write cpu or gpu"),
        ("set = { bacth = 1 }", "set: .*Did you mean batch"),
        ("set = { batch = 0 }", "set: batch takes whole numbers"),
        ('setups = "pytorch"\nset = { execution = "jit" }', "execution=jit.*eager, compiled"),
        ('budget = "soon"', "budget.*10m"),
        ('threshold = "vgg=5%"', "threshold: .*no chosen workload"),
        ('[[exclude]]\nsetups = "mxnte"', "number 1: setups: No row has 'mxnte'. Did you mean mxnet"),
        ("[[exclude]]\nset = { bacth = 1 }", "set: No case has 'bacth'"),
        ("[[exclude]]", "It is empty"),
        ('[[exclude]]\nsetups = "*"', "nothing to measure"),
        ('[slurm]\npartition = "a\\nrm -r ~"', "slurm.partition"),
        ("schema_version = 2", "Upgrade pinbench"),
        ("x = " + "[" * 100_000, "nested too deeply"),
        ("#" * 1_000_001, "over 1 MB"),
        (f"threads = {list(range(1, 4000))}\nsetups = ['mxnet', 'pytorch', 'caffe']", "over 10,000 rows"),
        (DLBENCH.replace("lstm", "lstm64"), "line 7: There is no network 'lstm64'"),
        (DLBENCH.replace("\t2;", "\t1;"), "line 6: The GPU count is 1"),
        ("# nothing yet", "It is empty"),
        ('workloads = "inference"\n[[exclude]]\nset = {batch = 33}', "No case has batch=33. .*32"),
        (DLBENCH.replace("None", "hosts.txt"), "one machine"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_names_its_key_and_the_choices(text, cause):
    with pytest.raises(UsageError, match=cause):
        plan(text)


def test_toml_is_utf8_with_or_without_a_mark():
    assert plan(PLAN.encode("utf-8-sig")).rows
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        plan(PLAN.encode("utf-16"))


VALUES = st.sampled_from(
    ['"mxnet"', '"quick"', '"gpu:0"', '"5%"', '"\'"', '"[*"', "1", "-1", "1.5", "nan", "true", "2020-01-01"]
)
VALUES = st.recursive(VALUES, lambda inner: inner.map("[{}]".format) | inner.map("{{batch = {}}}".format), max_leaves=3)
KEYS = st.sampled_from(["setups", "workloads", "devices", "threads", "set", "data", "threshold", "slurm", "group", "x"])
LINES = st.builds("{} = {}".format, KEYS, VALUES) | st.sampled_from(["[[group]]", "[[exclude]]", *DLBENCH.splitlines()])


@given(st.lists(LINES, max_size=5).map("\n".join) | st.text() | st.binary())
def test_any_file_gives_rows_or_a_message(text):
    try:
        outcome = plan(text).rows
    except UsageError as error:
        outcome = str(error).startswith("p.toml: ")
    assert outcome


def test_a_large_plan_is_packed_into_one_workflow_with_its_gpu_rows_apart():
    setups = json.dumps([f"A={number} mxnet" for number in range(100)])
    whole = plan(f'setups = {setups}\nworkloads = ["quick", "layers", "training"]\ndevices = ["cpu", "gpu"]')
    jobs = measuring_matrix(whole.rows)
    rows = [(row, job["runner"]) for job in jobs for row in whole.chosen_rows(parse_rows(job["rows"]))]

    assert 128 < len(jobs) + len(build_matrix(whole.rows)) + 2 <= 256
    assert sorted(row.number for row, _ in rows) == list(range(1, 601))
    assert {(row.device, *runner) for row, runner in rows} == {("cpu", "ubuntu-latest"), ("gpu", "self-hosted", "gpu")}


def test_the_command_line_beats_the_plan_only_in_its_settings():
    Path("d.config").write_text(DLBENCH)
    setups = document("run", "--plan", "d.config", "--device", "cpu", "--set", "batch=2", "--rows", "1", "--dry-run")[
        "setups"
    ]
    assert [(each["variant"], each["cases"][0]["params"]["batch"]) for each in setups] == [("mkldnn", 2)]
    assert "put -w there" in pinbench("run", "--plan", "d.config", "-w", "quick", status=2).stderr
    assert "from 1 to 4" in pinbench("run", "--plan", "d.config", "--rows", "5", status=2).stderr


def test_naming_the_default_device_adds_no_row():
    assert len(plan('[[group]]\nsetups = "mxnet"\n[[group]]\ndevices = "cpu"').rows) == 1
