"""Variations of a stored run, for reports."""

import datetime
import hashlib
import json

from tests.support.cli import FIXTURES

STORED = FIXTURES / "documents"


def night(number, factor=1.0, cpu=None, fingerprint=None, base=None):
    """The run at commit `number`, with every time multiplied."""
    run = json.loads(base or (STORED / "run-1.json").read_bytes())
    when = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(hours=number)
    run["started"], run["setup"] = when.isoformat(), "mxnet@master"
    run["build"]["commit"] = run["build"]["recipe"]["commit"] = hashlib.sha1(str(number).encode()).hexdigest()
    run["build"]["commit_info"] = {"subject": f"Change {number}", "committed": run["started"], "height": number}
    run["hardware"]["cpu"]["model"] = cpu or run["hardware"]["cpu"]["model"]
    for case in run["cases"]:
        for replicate in case["replicates"]:
            replicate["seconds"] *= factor
            replicate["samples"] = [sample * factor for sample in replicate["samples"]]
        case["seconds"] *= factor
        case["interval"] = case["interval"] and [end * factor for end in case["interval"]]
        case["throughput"] /= factor
        case["fingerprint"] = fingerprint or case["fingerprint"]
    return run


def write_nights(folder, runs):
    folder.mkdir(parents=True, exist_ok=True)
    for number, run in enumerate(runs):
        (folder / f"{number:05}.json").write_text(json.dumps(run))
    return folder
