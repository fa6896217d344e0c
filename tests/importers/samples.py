"""Made-up figures, in the layouts of other programs."""

import hashlib

from pinbench.importers import Supplied, imported_run, read_sheet
from pinbench.importers.sheet import Hints
from pinbench.results.run import Import

SCORES = """\
INFO:root:network: alexnet
INFO:root:device: cpu(0)
INFO:root:batch size  1, image/sec: 20.000000
INFO:root:batch size 32, image/sec: 64.500000
INFO:root:network: vgg
INFO:root:device: cpu(0)
INFO:root:batch size  1, image/sec: 4.250000
"""
LATER_SCORES = SCORES.replace("vgg", "vgg-16").replace(", image/", ", dtype float32, images/")
SPEEDS = """\
Node[0] Start training with [gpu(0), gpu(1)]
Node[0] Epoch[0] Batch [20]\tSpeed: 100.00 samples/sec\tTrain-accuracy=0.1
Node[0] Epoch[0] Batch [20]\tSpeed: 100.00 samples/sec\tTrain-top_k_accuracy_5=0.2
Node[0] Epoch[0] Batch [40]\tSpeed: 50.00 samples/sec\tTrain-accuracy=0.1
"""
PROFILE = """\
Profile Statistics.
Device Storage
=================
Name             Total Count    Time (ms)    Min Time (ms)    Max Time (ms)    Avg Time (ms)
----             -----------    ---------    -------------    -------------    -------------
Memory: cpu/0             12    5000.0000         100.0000        9000.0000        4450.0000

operator
=================
Name             Total Count    Time (ms)    Min Time (ms)    Max Time (ms)    Avg Time (ms)
----             -----------    ---------    -------------    -------------    -------------
Concat                    10      20.0000           1.0000           3.0000           2.0000
_zeros                     4      50.0000          10.0000          15.0000          12.5000
"""
RETYPED_PROFILES = """\
## Before
**Name**|**Total Count**|**Time (ms)**|**Min Time (ms)**|**Max Time (ms)**|**Avg Time (ms)**
:---:|:---:|:---:|:---:|:---:|:---:
**slice**|**10**|**90.5**|**9**|**9.5**|**9.05**
\\_zeros|4|50|10|15|12.5
## After
**Name**|**Total Count**|**Time (ms)**|**Min Time (ms)**|**Max Time (ms)**|**Avg Time (ms)**
:---:|:---:|:---:|:---:|:---:|:---:
slice|10|10.5|1|1.5|1.05
\\_zeros|4|51|10|15|12.75
"""
SPARSE_OP = """\
dot_forward     dot(csr, dns)
density(%)  context n    m    k       t_sparse  t_dense  t_sparse/t_dense
5.0         cpu(0)  100  500  100000  0.010000  0.02000  0.50

dot_backward    dot(csr.T, dns)
density(%)  context n    m    k       t_sparse  t_dense  t_sparse/t_dense
5.0         cpu(0)  100  500  100000  0.900000  0.20000  4.50
"""
SPARSE_DOT = """\
  mxnet sparse dot benchmark: dot(csr, default) = default
 lhs_density(%)  rhs_density(%)  context    m     k   n  t_sparse(ms)  t_dense(ms)  speedup
            1.0           100.0   cpu(0)  128  1000  64          2.00         9.00     4.50
            1.0           100.0   cpu(0)  128  1000  64          2.20        11.00     5.00
"""
CONVNETS = """\
Running on device: Some GPU\t
ModelType: VGG Model-A\tKernels: cudnn\tInput shape: 64x3x224x224\t
cudnn      :updateOutput():     100.00\t
cudnn   :updateGradInput():     110.00\t
cudnn :accGradParameters():     120.00\t
cudnn             :Forward:     100.00\t
cudnn            :Backward:     230.00\t
cudnn               :TOTAL:     330.00\t
CONFIG: input = 384x13x13 * ker = 384x384x3x3 (bs = 128, stride = 1)\t
cudnn      :updateOutput():       5.00\t
cudnn   :updateGradInput():       6.00\t
cudnn :accGradParameters():       7.25\t
"""
TABLE = """\
| Batch | Alexnet | Inception-BN | ResNet 50 |
|---|---|---|---|
| 1 | 120.5 | 80.25 | 40.75 |
| 32 | 1450.5 | 510.25 | 210.75 |
"""


def imported(text, labels=(), unit=None, **supplied):
    content = text.encode() if isinstance(text, str) else text
    sheet = read_sheet(content, Hints(labels, unit))
    origin = Import(format=sheet.format, file=None, sha256=hashlib.sha256(content).hexdigest())
    return imported_run(sheet, origin, Supplied(**supplied))


def figures(run):
    return [(case.workload, *case.params.values(), [each.value for each in case.readings]) for case in run.cases]


def llama_test(**changes):
    model = {"model_type": "llama 7B Q4_0", "model_size": 3_825_000_000, "backends": "CUDA", "n_gpu_layers": 99}
    settings = {"build_commit": "abc1234", "n_threads": 8, "flash_attn": False, "use_mmap": True}
    times = {"avg_ns": 256_000_000, "samples_ns": [each * 10**6 for each in (254, 255, 256, 257, 258)]}
    return model | settings | {"n_prompt": 512, "n_gen": 0} | times | changes
