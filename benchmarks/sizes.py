"""Time `xgrad.check` at real sizes: ``python benchmarks/sizes.py [rms_norm] [attention] [huge]``.

The yardstick is the usual test: the kernel and a float64 reference, forward and backward, and
`allclose`. Each figure comes from a process of its own, and each time is the median of three.
"""

import json
import resource
import statistics
import subprocess
import sys
import time

import psutil
import torch
import torch.nn.functional as F

import xgrad


def rms_norm(x, w):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * w


class FusedNorm(torch.autograd.Function):
    """Computes in float32 and rounds once, a few rows at a time, as a kernel does."""

    @staticmethod
    def forward(ctx, x, w):
        ctx.save_for_backward(x, w)
        return torch.cat([rms_norm(rows.float(), w.float()).to(x.dtype) for rows in x.split(64)])

    @staticmethod
    def backward(ctx, g):
        (x, w), dx, dw = ctx.saved_tensors, [], 0
        for rows, seeds in zip(x.split(64), g.split(64), strict=True):
            r = torch.rsqrt(rows.float().square().mean(-1, keepdim=True) + 1e-6)
            normed, scaled = rows.float() * r, seeds.float() * w.float()
            dx.append(
                (r * (scaled - normed * (scaled * normed).mean(-1, keepdim=True))).to(x.dtype)
            )
            dw = dw + (seeds.float() * normed).sum(0)
        return torch.cat(dx), dw.to(w.dtype)


def attention(q, k, v):
    return torch.softmax(q @ k.mT / 8, -1) @ v


# The kernel, its reference, the shapes, and the elements of the largest value.
WORKS = {
    "rms_norm": (FusedNorm.apply, rms_norm, [(2048, 4096), (4096,)], 2048 * 4096),
    "stepwise_rms_norm": (rms_norm, rms_norm, [(2048, 4096), (4096,)], 2048 * 4096),
    "attention": (F.scaled_dot_product_attention, attention, [(1, 8, 1024, 64)] * 3, 8 * 1024**2),
    "huge": (FusedNorm.apply, rms_norm, [(24_576, 4096), (4096,)], 24_576 * 4096),
}


def usual_test(kernel, reference, inputs):
    def tensors(function, dtype):
        leaves = [x.to(dtype).detach().requires_grad_() for x in inputs]
        output = function(*leaves)
        return [output, *torch.autograd.grad(output, leaves, cotangent.to(dtype))]

    cotangent = torch.randn_like(inputs[0])
    pairs = zip(tensors(kernel, inputs[0].dtype), tensors(reference, torch.float64), strict=True)
    return [torch.allclose(ours.double(), true, 2e-2, 2e-2) for ours, true in pairs]


def measure(name, way):
    """Return the seconds, the bytes beyond the imports and inputs, and all the process's bytes."""
    kernel, reference, shapes, _ = WORKS[name]

    def faulty(first, *rest):
        return kernel(first.detach() + 1.25 * (first - first.detach()), *rest)

    def work(inputs):
        if way == "usual":
            return usual_test(kernel, reference, inputs)
        run = xgrad.check(kernel if way == "passing" else faulty, *inputs, reference=reference)
        assert run.ok == (way == "passing"), run
        return run

    torch.manual_seed(0)
    work([torch.randn([min(n, 64) for n in shape]).bfloat16() for shape in shapes])
    inputs, times = [torch.randn(shape, dtype=torch.bfloat16) for shape in shapes], []
    before = psutil.Process().memory_info().rss
    for _ in range(1 if name == "huge" else 3):
        started = time.perf_counter()
        work(inputs)
        times.append(time.perf_counter() - started)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    return statistics.median(times), peak - before, peak


def apart(name, way):
    line = [sys.executable, __file__, "--measure", name, way]
    return json.loads(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)


def main():
    for name in sys.argv[1:] or WORKS:
        seconds, more, peak = apart(name, "passing")
        text = f"{name}: passes in {seconds:.2f} s, {more / WORKS[name][3]:.0f} bytes an element"
        if name == "huge":
            print(f"{text}, {peak / 1e9:.1f} GB in all", flush=True)
            continue
        usual, failing = apart(name, "usual")[0], apart(name, "failing")[0]
        text += f"; {seconds / usual:.1f} times the usual test's {usual:.2f} s"
        print(f"{text}; fails in {failing:.2f} s, {failing / seconds:.1f} times that", flush=True)


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[2:]))) if "--measure" in sys.argv else main()
