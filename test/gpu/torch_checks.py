"""Runs PyTorch in a slice of 4096 MiB. run.sh calls it once for each allocator."""
import os
import tempfile

import torch
import torch.distributed as dist

GIB = 1 << 30
assert torch.cuda.mem_get_info()[1] == 4 * GIB, "the slice is not the GPU's size"

a = torch.ones(512, 512, device="cuda")
assert (a @ a)[0, 0].item() == 512, "cuBLAS"
image, kernel = torch.ones(1, 3, 32, 32, device="cuda"), torch.ones(1, 3, 3, 3, device="cuda")
assert abs(torch.nn.functional.conv2d(image, kernel)[0, 0, 0, 0].item() - 27) < 0.01, "cuDNN"
if dist.is_nccl_available():
    dist.init_process_group("nccl", init_method="file://" + os.path.join(tempfile.mkdtemp(), "store"), rank=0, world_size=1)
    dist.all_reduce(a)
    assert a[0, 0].item() == 1, "NCCL"
    dist.destroy_process_group()

for _ in range(2):
    held = torch.empty(2 * GIB, dtype=torch.uint8, device="cuda")
    try:
        torch.empty(3 * GIB, dtype=torch.uint8, device="cuda")
    except torch.cuda.OutOfMemoryError:
        pass
    else:
        raise AssertionError("5 GiB fitted a slice of 4")
    del held
    torch.cuda.synchronize()
    torch.cuda.empty_cache()

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    doubled = a * 2
a.fill_(4)
graph.replay()
assert doubled[0, 0].item() == 8, "graph replay"
