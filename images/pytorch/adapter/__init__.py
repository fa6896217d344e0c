"""PyTorch 1.6 and later."""

import re
from typing import Optional

import torch

from pinbench_worker.protocol import Identity


def identify(package: Optional[str], on_gpu: bool) -> Identity:
    # Libraries load, and show themselves, only when they are used.
    device = "cuda" if on_gpu else "cpu"
    images, kernels = torch.ones(2, 16, 8, 8, device=device), torch.ones(16, 16, 3, 3, device=device)
    rows = torch.nn.functional.conv2d(images, kernels).view(32, -1)
    torch.mm(rows, rows.t()).cpu()
    commit = re.fullmatch("[0-9a-f]{40}", getattr(torch.version, "git_version", ""))
    settings = torch.__config__.show() if hasattr(torch, "__config__") else ""
    flags = dict(re.findall(r"\b(USE_\w+|BLAS_INFO|BUILD_TYPE|CUDA_VERSION|CUDNN_VERSION)=([\w.]+),", settings))
    return {"version": str(torch.__version__), "commit": commit and commit.group(), "flags": flags}
