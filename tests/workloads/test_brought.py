"""Telling a file's form, and what it asks for, without running it."""

import json
from pathlib import Path

import pytest

from pinbench.system.errors import UsageError, import_advice
from pinbench.workloads.selection import select
from pinbench.workloads.user import UnderTest
from pinbench.workloads.user.notebook import cells_of


def notebook(*sources, **metadata):
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": each} for each in sources]
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": metadata, "cells": cells})


def part(name, text):
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    Path(name).write_text(text)
    return select([name]).parts[0]


def code_of(text):
    return [line for line in cells_of(Path("s.txt"), text.encode()).source.splitlines() if line[:1] not in "#"]


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("def bench_a():\n    return int\n", "BenchFile"),
        ("def bench_a():\n    return int\n\nif __name__ == '__main__':\n    bench_a()()\n", "BenchFile"),
        ("def bench_a(n):\n    print(n)\n\nbench_a(3)\n", "Script"),
        ("import six\n", "Script"),
        ("def bench_a():\n    spent = 2 - 1\n    return spent\n\nprint(bench_a())\n", "Script"),
        ("import timeit\n\ndef bench_a():\n    pass\n\ntimeit.timeit('bench_a()', globals=globals())\n", "Script"),
        ("def set_up(benchmark=True):\n    pass\n\nprint(1)\n", "Script"),
        ("def test():\n    pass\n\ntest()\n", "Script"),
        (">>> 1 + 1\n2\n", "Script"),
        ("x = 1\n%timeit x\n", "Script"),
        ("def test_a(benchmark):\n    benchmark(int)\n", "PytestFiles"),
        ("import pytest\n\n@pytest.mark.benchmark\ndef test_a():\n    pass\n", "PytestFiles"),
    ],
)
def test_the_form_follows_from_the_content(text, form):
    assert type(part("file.py", text)).__name__ == form


@pytest.mark.parametrize(
    "session",
    [
        "In [1]: def f():\n   ...:     return 1\n   ...:\n\nIn [2]: f()\nOut[2]: 1\n",
        ">>> def f():\n...     return 1\n...\n>>> f()\n1\n>>> exit()\n",
        "\ufeffIt got slow:\r\n```\r\n  >>> def f():\r\n  ...     return 1\r\n  >>>\xa0f()\r\n  1\r\n```\r\n",
        ">>> g()\nTraceback (most recent call last):\nNameError\n>>> def f():\n...     return 1\n>>> f()\n",
        "So:\n```python\ndef f():\n    return 1\n```\ngives\n```\n1\n```\n```py\nf()\n```\n",
        "```python\ndef f():\n    return 1\n```\nand then\n```python\n>>> f()\n1\n```\n",
    ],
)
def test_a_paste_gives_its_inputs_alone(session):
    assert code_of(session) == ["def f():", "    return 1", "f()"]


@pytest.mark.parametrize(
    "line",
    [
        "%pip install -q idna==2.0 'rich>=1' --index-url x -r more.txt",
        "!pip3 install -U idna rich[jupyter] > /dev/null",
        "!{sys.executable} -m pip install idna rich git+https://example.org/a",
        "%%capture\n!uv pip install idna rich\n!pip uninstall -y six",
        "%%bash\npip install idna \\\n  rich",
        "if True:\n    !pip install idna rich",
        "%time !pip install idna rich",
    ],
)
def test_an_install_line_never_runs_and_gives_only_names(line):
    cells = cells_of(Path("n.ipynb"), notebook(line).encode())
    assert (cells.packages, "install" in cells.source) == (["idna", "rich"], False)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("n.ipynb", notebook("x = 1", "def f(:"), "code cell 2 is not valid Python"),
        ("n.ipynb", notebook("%%cython\nx = 1"), "code cell 1 uses %cython"),
        ("n.ipynb", notebook("1", kernelspec={"name": "ir", "language": "R"}), "a notebook in r"),
        ("n.ipynb", '{"cells": [', "not a notebook that can be read"),
        ("n.ipynb", "[" * 100_000, "not a notebook that can be read"),
        ("n.ipynb", notebook(), "holds no code"),
        ("s.txt", "In [1]: import six\n%timeit six.b('')\n", "line 2 looks like code and has no prompt"),
        ("s.py", "x = 1\ny = (\n", "not valid Python.*line 2"),
        ("s.py", "def time_a():\n    pass\n", "defines time_a, and calls nothing"),
        ("s.py", "# /// script\n# dependencies = [1]\n# ///\nimport six\n", "`# /// script` cannot be read"),
    ],
    ids=lambda value: value[:30],
)
def test_a_file_that_cannot_run_is_refused_with_its_cause(name, text, message):
    with pytest.raises(UsageError, match=message):
        part(name, text)


def test_only_the_install_is_taken_from_a_line():
    cells = "!mkdir out && pip install idna; touch a", "%%writefile notes.txt\npip install six"
    source = cells_of(Path("n.ipynb"), notebook(*cells).encode()).source
    assert ("'mkdir out && true ; touch a'" in source, "pip install six" in source) == (True, True)


def test_a_docstrings_example_is_no_session():
    assert code_of('def f():\n    """\n    >>> g()\n    """\n%time f()\n')[0] == "def f():"


def test_a_helper_with_asvs_prefix_does_not_hide_pytests_benchmarks():
    Path("perf").mkdir()
    Path("perf/test_a.py").write_text("def time_of():\n    pass\n\ndef test_a(benchmark):\n    benchmark(int)\n")
    assert type(select(["./perf"]).parts[0]).__name__ == "PytestFiles"


def test_a_result_holds_a_notebooks_code_and_none_of_its_outputs():
    stored = json.loads(notebook("import six"))
    stored["cells"][0]["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "hunter2"}]
    (sources,) = part("n.ipynb", json.dumps(stored)).lister(UnderTest()).sources.values()
    assert sources["n.ipynb"].text == "# pinbench: code cell 1\nimport six\n"


def test_what_a_timer_imports_or_reads_is_copied():
    for name in ("helper.py", "words.txt", "given.txt", "other.txt"):
        Path(name).write_text("")
    Path("s.py").write_text("import timeit\ntimeit.timeit('open(\"words.txt\")', 'import helper')\n")
    (sources,) = select(["s.py --file given.txt"]).parts[0].lister(UnderTest()).sources.values()
    assert sorted(sources) == ["given.txt", "helper.py", "s.py", "words.txt"]


def test_a_script_and_an_asv_folder_state_their_packages():
    part("s.py", '# /// script\n# dependencies = [\n#   "idna>=3",\n# ]\n# ///\nimport idna\n')
    part("asv/suite/a.py", "def time_a():\n    pass\n\ntime_a()\n")
    matrix = '{"req": {"six": ["1.16", "1.17"], "pip+rich": [], "gone": [null]}, "env": {"A": "1"},}'
    Path("asv/asv.conf.json").write_text(f'{{\n  // why\n  "benchmark_dir": "suite", "matrix": {matrix}}}')
    for folder in ("./asv", "asv/suite"):
        assert select(["s.py", folder]).packages == (("idna>=3", "six==1.16.*", "rich"), ())


@pytest.mark.parametrize(
    ("module", "advice"),
    [
        ("sklearn", "Add it with --with scikit-learn."),
        ("typing_extensions", "Add it with --with typing-extensions."),
        ("six.gone", "This build does not have that module."),
        ("tomllib", "This build does not have that module."),
        ("numpy._core", "This version of numpy does not have that module. --with can choose another."),
    ],
)
def test_a_missing_import_names_its_package(module, advice):
    assert import_advice(f"ModuleNotFoundError: No module named '{module}'", {"six"}) == advice
