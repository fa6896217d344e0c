import json
import re
from pathlib import Path

import pytest

from pinbench.system.cache import cache_root
from pinbench.system.privacy import scrub, unscrub
from tests.support.cli import ONE_PROCESS, document, pinbench
from tests.support.plans import SIX
from tests.support.planted import BENCH, planted_history

TELLTALE = "\n\ndef bench_telltale():\n    import os\n    raise OSError(f'{os.environ} {os.getcwd()} {__file__}')\n"
SECRETS = ("shell-s3cret", "setup-s3cret", "url-s3cret")


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("curl -H 'Bearer shell-s3cret'", "curl -H 'Bearer hidden'"),
        ("https://host.example/a.git?private_token=abc&x=1", "https://host.example/a.git?private_token=hidden&x=1"),
        ("/scratch/zoe/data:/tmp/pytest-of-zoe/0", "/scratch/$USER/data:/tmp/pytest-of-$USER/0"),
        ("/scratch/zoetrope https://host.example/zoe/a.git zoe/bench.py", None),
        ("curl 'https://host.example/a?api-key=abc' -o f", "curl 'https://host.example/a?api-key=hidden' -o f"),
        ("file:///mnt/zoe/a", "file:///mnt/$USER/a"),
        ("true, /usr/bin/env", None),
    ],
)
def test_secrets_and_the_users_name_are_scrubbed_and_nothing_else(monkeypatch, text, scrubbed):
    variables = {"USER": "zoe", "MY_TOKEN": "shell-s3cret", "USE_KEY": "true", "KEY_FILE": "/usr/bin/env"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert scrub(text) == (scrubbed or text)


def test_a_scrubbed_path_leads_back_to_its_place(monkeypatch):
    monkeypatch.setenv("USER", "zoe")
    text = f"/data/zoe/a:{Path.home()}/b {cache_root()}/c main~/d"
    assert unscrub(scrub(text)) == text != scrub(text)


def test_a_long_error_is_scrubbed_before_it_is_shortened():
    Path("long.py").write_text("import os\n\ndef bench_a():\n    raise OSError(os.environ['A_TOKEN'] * 99)\n")
    pinbench("run", f"A_TOKEN=zz-s3cret-zz {SIX}", "-w", "long.py", "--runtime", "local", "-o", "r.json", status=3)
    assert not re.search("zz-|-zz", Path("r.json").read_text())


@pytest.mark.integration
def test_no_token_reaches_a_result_log_image_or_report(request, runtime, tmp_path):
    history = planted_history(tmp_path / "zoe" / "project", [10])
    url = "https://zoe:url-s3cret@git.example/kernel.git"
    variables = {"USER": "zoe", "GITHUB_TOKEN": "shell-s3cret", "MXNET_API_KEY": "shell-s3cret"}
    variables |= {"GIT_CONFIG_KEY_0": f"url.{history.path}.insteadOf", "GIT_CONFIG_VALUE_0": url}
    (tmp_path / "zoe" / "bench.py").write_text(BENCH + TELLTALE)
    setup = f"HUB_TOKEN=setup-s3cret DATA={tmp_path}/zoe/data project@main"
    options = ("--repo", url, "-w", tmp_path / "zoe" / "bench.py", "--runtime", runtime)
    done = pinbench("run", setup, *options, "-o", "r.json", status=3, variables=variables)
    outputs = ("r.html", "r.md", "r.csv")
    pinbench("report", tmp_path / "r.json", *(f"-o{name}" for name in outputs), variables=variables)

    shared = "".join(Path(name).read_text() for name in ("r.json", *outputs))
    assert "HUB_TOKEN" in shared
    assert "OSError" in shared
    assert not [word for word in (*SECRETS, "/zoe", "zoe:", f"{Path.home()}/") if word in shared]
    built = pinbench("build", setup, "--repo", url, "--runtime", runtime, variables=variables).stdout.strip()
    logs = [path for kind in ("logs", "compiled", "journals") for path in cache_root().glob(f"{kind}/*")]
    kept = b"".join(path.read_bytes() for path in (*logs, *cache_root().glob("mirrors/*/config")))
    if runtime == "docker":
        image = request.getfixturevalue("engine").images.get(built)
        kept += str([image.attrs, image.history()]).encode()
        assert not any(b"-s3cret" in chunk for chunk in image.save())
    assert b"-s3cret" not in kept + (done.stdout + done.stderr).encode()


@pytest.mark.parametrize("name", [".env", "secrets.txt"])
def test_a_private_file_that_reproducing_needs_stays_out_of_its_logs(name):
    Path(name).write_text("open-sesame-42\n")
    Path("b.py").write_text(
        f"import os\n\ndef bench_login():\n    phrase = open({name!r}).read()\n"
        "    if 'REFUSED' in os.environ:\n        raise OSError('refused ' + phrase)\n    return phrase.upper\n"
    )
    run = document("run", SIX, "-w", "b.py", "--runtime", "local", *ONE_PROCESS)
    run["settings"]["variables"]["REFUSED"] = "1"
    Path("r.json").write_text(json.dumps(run))

    done = pinbench("reproduce", "r.json", "--yes", "--runtime", "local", "-o", "again.json", status=3)
    written = Path("again.json").read_text()
    assert "OSError: refused hidden" in written
    assert "open-sesame" not in written + done.stdout + done.stderr
