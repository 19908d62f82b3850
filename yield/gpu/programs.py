"""Programs that reach the GPU in different ways. Usage: programs.py NAME

Each prints a checksum of its first steps. Then, for each number of seconds that it reads, it runs for that long and
prints its steps a second. programs.cu has more that do the same.
"""

import hashlib
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

# It queues work, and returns an array that holds the result.
Step = Callable[[], Any]


def trainer(compiled: bool = False, layers: int = 4) -> Step:
    import torch

    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True)
    block = torch.nn.TransformerEncoderLayer(768, 12, 3072, dropout=0.0, batch_first=True)
    model: Any = torch.nn.TransformerEncoder(block, layers).cuda().bfloat16()
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-3)
    batch = torch.randn(64, 256, 768, device="cuda", dtype=torch.bfloat16)
    model = torch.compile(model) if compiled else model

    def step() -> Any:
        optimiser.zero_grad()
        loss = model(batch).float().pow(3).mean()
        loss.backward()
        optimiser.step()
        return loss.detach()

    return step


def graphed(step: Step) -> Step:
    import torch

    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step()

    def replay() -> Any:
        graph.replay()
        return result

    return replay


def small_kernels() -> Step:
    import torch

    values = torch.ones(4096, device="cuda")

    def step() -> Any:
        for _ in range(500):
            values.mul_(1.0001).sin_()
        return values

    return step


def threads() -> Step:
    import torch

    torch.manual_seed(0)
    matrix = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16) / 64
    streams, pool = [torch.cuda.Stream() for _ in range(3)], ThreadPoolExecutor(3)
    torch.cuda.synchronize()

    def chain(stream: Any) -> Any:
        with torch.cuda.stream(stream):
            product = matrix
            for _ in range(20):
                product = product @ matrix
            return product[0].float().cpu()

    return lambda: torch.cat(list(pool.map(chain, streams)))


def copies() -> Step:
    import torch

    source = torch.arange(1 << 27, dtype=torch.int32).pin_memory()
    back, target = torch.zeros_like(source).pin_memory(), torch.empty_like(source, device="cuda")

    def step() -> Any:
        target.copy_(source, non_blocking=True)
        back.copy_(target.add_(1))
        return back[:: 1 << 15].clone()

    return step


def triton_kernel() -> Step:
    import torch
    from triton_kernel import stir

    values = torch.linspace(0, 1, 1 << 25, device="cuda")

    def step() -> Any:
        for _ in range(100):
            stir[(len(values) // 1024,)](values, size=1024)
        return values[:: 1 << 15].clone()

    return step


def jax_trainer() -> Step:
    import jax
    import jax.numpy as jnp

    weights = [jax.random.normal(jax.random.key(seed), (4096, 4096), jnp.bfloat16) / 64 for seed in range(8)]
    batch = jax.random.normal(jax.random.key(9), (4096, 4096), jnp.bfloat16)

    def loss(weights: list[Any], values: Any) -> Any:
        for weight in weights:
            values = jax.nn.gelu(values @ weight)
        return jnp.square(values.astype(jnp.float32)).mean()

    def update(weights: list[Any], values: Any) -> Any:
        result, slopes = jax.value_and_grad(loss)(weights, values)
        return result, [weight - slope for weight, slope in zip(weights, slopes, strict=True)]

    compiled = jax.jit(update)

    def step() -> Any:
        result, weights[:] = compiled(weights, batch)
        return result

    return step


def cupy_fft() -> Step:
    import cupy

    image = cupy.random.RandomState(0).rand(4096, 4096, dtype=cupy.float32).astype(cupy.complex64)

    def step() -> Any:
        values = image
        for _ in range(20):
            values = cupy.fft.ifft2(cupy.fft.fft2(values) * 0.999)
        return values[0].copy()

    return step


PROGRAMS: dict[str, Callable[[], Step]] = {
    "eager": trainer,
    "compiled": lambda: trainer(compiled=True, layers=2),
    "graphs": lambda: graphed(trainer()),
    "small": small_kernels,
    "small-graphs": lambda: graphed(small_kernels()),
    "threads": threads,
    "copies": copies,
    "triton": triton_kernel,
    "jax": jax_trainer,
    "cupy": cupy_fft,
}


def fetch(result: Any) -> str:
    return repr(result.tolist())


def main() -> None:
    step = PROGRAMS[sys.argv[1]]()
    print(hashlib.sha256("".join(fetch(step()) for _ in range(5)).encode()).hexdigest()[:16], flush=True)
    for line in sys.stdin:
        began, steps = time.perf_counter(), 0
        while time.perf_counter() - began < float(line):
            fetch([step() for _ in range(4)][-1])
            steps += 4
        print(steps / (time.perf_counter() - began), flush=True)


if __name__ == "__main__":
    main()
