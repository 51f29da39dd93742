"""Which reduced precision pays on this machine."""

import torch


def cpu_has_bfloat16() -> bool:
    """Whether the CPU multiplies bfloat16 natively. Emulated, it is slower than float32."""
    return bool(torch.cpu._is_avx512_bf16_supported())
