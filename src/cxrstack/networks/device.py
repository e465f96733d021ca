"""Choose the arithmetic that suits the machine."""

from pathlib import Path
from typing import Literal

from cxrstack.networks.runtime import GPU_COUNT

Precision = Literal["float32", "mixed_bfloat16"]
BFLOAT16_FLAGS = {"avx512_bf16", "amx_bf16"}


def chosen_precision(wish: Literal["auto", "float32"] = "auto") -> Precision:
    """bfloat16 where the processor has it. Emulated, it is slower than float32."""
    processor = Path("/proc/cpuinfo")
    flags = set(processor.read_text().split()) if processor.exists() else set()
    native = flags & BFLOAT16_FLAGS and not GPU_COUNT
    return "mixed_bfloat16" if native and wish == "auto" else "float32"


def describe(precision: Precision) -> str:
    return f"{'GPU' if GPU_COUNT else 'CPU'} in {precision.removeprefix('mixed_')}"
