"""Which reduced precision pays on this machine."""

import torch


def cpu_has_bfloat16() -> bool:
    """Whether the CPU multiplies bfloat16 natively. Emulated, it is slower than float32."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def cpu_has_vnni() -> bool:
    """Whether the CPU sums int8 products in 32 bits."""
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_vnni", "avx_vnni"))


def bfloat16_where_native(device: str) -> torch.autocast:
    return torch.autocast(device, torch.bfloat16, device != "cpu" or cpu_has_bfloat16())
