"""Which arithmetic a network runs in."""

from functools import cache
from pathlib import Path
from typing import Literal

Precision = Literal["auto", "float32"]
BFLOAT16_FLAGS = {"avx512_bf16", "amx_bf16"}


@cache
def bfloat16_on_cpu(precision: Precision) -> bool:
    """Only where the processor has it. Emulated, it is slower than float32."""
    processor = Path("/proc/cpuinfo")
    flags = set(processor.read_text().split()) if processor.exists() else set()
    return precision == "auto" and bool(flags & BFLOAT16_FLAGS)
