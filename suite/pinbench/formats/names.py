"""The built-in networks, as people spell them."""

import re

from pinbench.workloads.suites.networks import NETWORKS

_SPELLINGS = {re.sub(r"\W", "", name): name for name in NETWORKS}


def network(typed: str) -> str:
    """Its workload's name, which is a built-in one only where the spelling leaves no doubt."""
    words = re.sub(r"[^\w.]+|_", "-", typed.lower()).strip("-")
    return f"inference/{_SPELLINGS.get(words.replace('-', ''), words)}"
