"""Checks yielding on a real GPU, with programs of many kinds. Usage: check.py TAILGATE [NAME...]

With POD set to the binary of `yield/examples/pod.rs`, the programs get what the node agent gives to containers.

It needs nvcc, PyTorch, Triton, JAX and CuPy, about 60 GiB of GPU memory, and two minutes. It exits 1 if a check fails.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from programs import PROGRAMS

HERE = Path(__file__).parent
TAILGATE, SCRATCH = sys.argv[1], tempfile.TemporaryDirectory()
NATIVE = f"{SCRATCH.name}/programs"
NATIVE_STEPS = ["runtime", "streams", "linked", "built-graph", "allocating-graph", "long-kernel", "sleeper"]
ALONE: list[str] = []
SERVER, JOB = [TAILGATE, "run", "--server", "--"], [TAILGATE, "run", "--yield", "--"]
LIMITED = [TAILGATE, "run", "--yield", "--gpu-memory", "3Gi", "--"]
if POD := os.environ.get("POD"):
    GPU = subprocess.check_output(
        ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], text=True
    ).strip()
    NODE = tempfile.mkdtemp(dir="/var/tmp")
    SERVER, JOB, LIMITED = ([POD, NODE, GPU, role] for role in ("server", str(40 << 30), str(3 << 30)))
ENVIRONMENT = {
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    "OMP_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    # Tuning by the clock would pick other kernels in each process.
    "XLA_FLAGS": "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false",
    "TORCHINDUCTOR_DETERMINISTIC": "1",
}
failures: list[str] = []


class Program:
    def __init__(self, role: Sequence[str], *command: str) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([*role, *command], stdin=pipe, stdout=pipe, text=True, bufsize=1)

    def read(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline().strip()

    def start(self, seconds: float) -> "Program":
        print(seconds, file=self.process.stdin)
        return self

    def numbers(self) -> list[float]:
        return [float(word) for word in self.read().split()]

    def reported(self) -> Any:
        pages = {"TAILGATE_PAGES": f"/proc/{self.process.pid}/root/run/tailgate/own"} if POD else {}
        listed = subprocess.check_output(
            [TAILGATE, "ps", "--over", "500ms", "-o", "json"], env=os.environ | pages
        )
        return next(row for row in json.loads(listed)["processes"] if row["pid"] == self.process.pid)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def check(name: str, is_right: bool, seen: object) -> None:
    print(f"{'ok  ' if is_right else 'FAIL'} {name}: {seen}", flush=True)
    failures.extend([] if is_right else [name])


def attempt(name: str, work: Callable[..., None], *arguments: object) -> None:
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(15)
    try:
        work(*arguments)
    except (Exception, KeyboardInterrupt) as error:
        check(name, False, repr(error))
    signal.alarm(0)


def start(name: str) -> list[Program]:
    command = [NATIVE, name] if name in NATIVE_STEPS else [sys.executable, str(HERE / "programs.py"), name]
    return [Program(role, *command) for role in (ALONE, JOB, SERVER)]


def check_program(name: str, copies: list[Program], sums: list[str], server: Program, median: float) -> None:
    """As a job and as a server, it gives the same result and is about as fast. As a job, it lets a server pass."""
    alone, job, serving = copies
    alone.start(0.2).read()
    speed = alone.start(0.8).numbers()[0]
    job_cost = 1 - job.start(0.8).numbers()[0] / speed
    busy = serving.start(0.8).reported()["busyShare"]
    server_cost = 1 - serving.numbers()[0] / speed
    job.start(1.4), server.start(1.2)
    reported, latencies, left = job.reported(), server.numbers(), job.numbers()[0] / speed
    to_yield = reported["timeToYieldMs"] or 0
    is_long, least_busy = name == "long-kernel", 0.45 if name == "sleeper" else 0.7
    yields = (
        to_yield > 4 if is_long or name == "sleeper" else latencies[0] < median + 1 and 0 < to_yield < 2.5
    )
    seen = (
        f"costs {job_cost:.1%} as a job and {server_cost:.1%} as a server (busy {busy:.0%}); the server has "
        f"{latencies} ms; {speed:.0f} steps/s, speed {left:.0%}, held {reported['heldShare']:.0%}, {to_yield:.2f} ms to yield"
    )
    is_same = len(set(sums)) == 1 and sums[0] != ""
    check(name, is_same and yields and busy > least_busy, seen if is_same else f"{sums} {seen}")


def memory_used() -> int:
    return int(
        subprocess.check_output(["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"])
    )


def check_memory(how: str) -> None:
    before = memory_used()
    # The second is a child of the first, and so of the same job.
    script = f"{NATIVE} plain <&3 & {NATIVE} pool; wait" if how == "processes" else f"exec {NATIVE} {how}"
    job = Program(LIMITED, "sh", "-c", f"exec 3<&0; {script}")
    lines = [job.numbers() for _ in range(2 if how == "processes" else 1)]
    used, got = memory_used() - before, sum(line[0] for line in lines)
    least = {"managed": 0, "processes": 1600}.get(how, 2200)
    is_right = (
        used <= 3072 and least <= got <= (0 if how == "managed" else 3072) and lines[0][1:] == [3072, 3072]
    )
    job.process.communicate()
    check(
        f"memory, {how}",
        is_right,
        f"got {got:.0f} MiB, and the GPU has {used} more in use; sees {lines[0][1:]}",
    )


def check_hold(job: Program) -> None:
    hold = subprocess.Popen([TAILGATE, "hold", str(job.process.pid)])
    time.sleep(0.3)
    held = job.reported()["heldShare"]
    job.process.send_signal(signal.SIGTERM)
    last = job.process.communicate(timeout=3)[0].splitlines()[-1]
    check("a held job saves its work", held > 0.99 and last.startswith("saved") and hold.wait(3) == 0, last)


def check_kills(server: Program) -> None:
    busy, job = Program(SERVER, NATIVE, "runtime"), Program(JOB, NATIVE, "tick")
    busy.read(), job.read()
    busy.start(60)
    time.sleep(0.5)
    killed = time.monotonic()
    busy.kill()
    while (ticked := job.numbers()[0]) < killed:
        pass
    check(
        "a server is killed", ticked - killed < 0.1, f"the job goes on after {1e3 * (ticked - killed):.0f} ms"
    )

    # Only the agent can hold a pod.
    if not POD:
        check_hold(job)
    job.kill()

    server.start(3)
    job = Program(JOB, NATIVE, "tick")
    job.read()
    job.kill()
    fault = subprocess.run(
        [*JOB, NATIVE, "fault"], capture_output=True, text=True, check=False
    ).stderr.strip()
    check("a job is killed, and one faults", len(server.numbers()) == 2 and "error 700" in fault, fault)


def check_idle_cpu() -> None:
    def seconds(program: Program) -> float:
        threads = Path(f"/proc/{program.process.pid}/task").iterdir()
        ours = [thread for thread in threads if (thread / "comm").read_text().startswith("tailgate")]
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in ours) / 1e9

    programs = [Program(role, NATIVE, "runtime") for role in (SERVER, JOB)]
    before = [seconds(program) for program in programs if program.read()]
    time.sleep(2)
    shares = [(seconds(program) - earlier) / 2 for program, earlier in zip(programs, before, strict=True)]
    check("idle CPU of a server and a job", max(shares) < 0.005, [f"{share:.2%}" for share in shares])
    for program in programs:
        program.kill()


TORCH = "import torch; x = torch.ones(8, device='cuda'); "
# A command, whether it succeeds, and what it prints.
ONE_OFFS = {
    "NCCL": (
        JOB,
        TORCH + "import torch.distributed as d; d.init_process_group('nccl', 'tcp://127.0.0.1:29517', rank=0, "
        "world_size=1); d.all_reduce(x); print(x.sum().item())",
        False,
        "collectives (NCCL)",
    ),
    "no preload": ([*JOB, "env", "-u", "LD_PRELOAD"], TORCH, False, "cannot be made to yield"),
    "PyTorch's profiler": (JOB, TORCH + "p = torch.profiler.profile(); p.start(); x.sin(); p.stop(); print(p.key_averages())", True, "elementwise"),
    "a fork": (JOB, TORCH + "print(sum(x.sum() + y.cuda() for y in torch.utils.data.DataLoader(range(4), num_workers=2)))", True, "38."),
    "PyTorch past its memory": (LIMITED, TORCH + "torch.ones(1 << 30, device='cuda')", False, "capacity of 3.00 GiB"),
    "PyTorch's expandable segments": (
        [*LIMITED, "env", "PYTORCH_ALLOC_CONF=expandable_segments:True"],
        TORCH + "torch.ones(1 << 29, device='cuda'); torch.cuda.empty_cache(); y = torch.ones(1 << 29, device='cuda'); print('fits'); y + 1",
        False,
        "fits",
    ),
    "JAX preallocates within its memory": (
        [*LIMITED, "env", "-u", "XLA_PYTHON_CLIENT_PREALLOCATE"],
        "import jax; print(jax.numpy.ones(8).sum(), jax.devices()[0].memory_stats()['bytes_limit'] < 3 << 30)",
        True,
        "8.0 True",
    ),
}  # fmt: skip


def main() -> None:
    os.environ.update(ENVIRONMENT)
    flags = ["-arch=native", "--default-stream=per-thread", "-lcuda"]
    subprocess.run(["nvcc", HERE / "programs.cu", "-o", NATIVE, *flags], check=True)
    wanted = sys.argv[2:] or [*NATIVE_STEPS, *PROGRAMS, "memory", "kills", "one-offs"]
    programs = {name: start(name) for name in wanted if name in NATIVE_STEPS or name in PROGRAMS}
    one_offs = {
        name: subprocess.Popen(
            [*role, sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        for name, (role, code, _, _) in ONE_OFFS.items()
        if "one-offs" in wanted
    }
    for name, process in one_offs.items():
        printed, (_, _, succeeds, expected) = process.communicate()[0].decode(), ONE_OFFS[name]
        is_right = (process.returncode == 0) == succeeds and expected in printed
        check(name, is_right, expected if is_right else printed[-600:])
    sums = {name: [copy.read() for copy in copies] for name, copies in programs.items()}

    server = Program(SERVER, NATIVE, "serve")
    server.read()
    alone = server.start(1.2).numbers()
    print(f"The server alone has a median and a p99 of {alone} ms.")
    for name, copies in programs.items():
        attempt(name, check_program, name, copies, sums[name], server, alone[0])
    for copy in (copy for copies in programs.values() for copy in copies):
        copy.process.communicate()
        if copy.process.returncode != 0:
            check("a clean end", False, f"{copy.process.args!r} ended with {copy.process.returncode}")
    if "memory" in wanted:
        for how in ["plain", "pool", "virtual", "array", "graph", "managed", "reset", "processes"]:
            attempt(f"memory, {how}", check_memory, how)
    if "kills" in wanted:
        attempt("kills", check_kills, server)
        attempt("idle CPU", check_idle_cpu)
    server.kill()
    sys.exit(f"Failed: {', '.join(failures)}" if failures else 0)


if __name__ == "__main__":
    main()
