"""Triton reads a kernel's source, and looks its names up in the module."""

import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def stir(values: tl.tensor, size: tl.constexpr) -> None:
    places = values + tl.program_id(0) * size + tl.arange(0, size)
    tl.store(places, tl.sin(tl.load(places)) + 0.5)
