"""Choosing the device, precision and attention kernel that are fastest on this machine."""

import os
import time

import torch

from qe_data.runtime.errors import InputError

HALF_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
# For `from_pretrained`. By default, on a GPU it downloads and runs kernels from the Hub, and fails offline.
PRETRAINED_KWARGS = {"dtype": torch.float32, "use_kernels": False}


def choose_device(name: str | None = None) -> torch.device:
    """Return the device called `name`, or else the fastest one, configured for use."""
    device = torch.device(name or torch.accelerator.current_accelerator(check_available=True) or "cpu")
    if device.type == "cuda":  # cuDNN's attention takes up to a second to plan for each new shape of batch
        torch.backends.cuda.enable_cudnn_sdp(False)
    return device


def list_visible_gpus() -> list[str]:
    """Return, for each GPU of this process, the value of CUDA_VISIBLE_DEVICES that selects it alone."""
    variable, count = os.environ.get("CUDA_VISIBLE_DEVICES"), torch.cuda.device_count()
    return variable.split(",")[:count] if variable else [str(number) for number in range(count)]


def resolve_precision(precision: str, device: torch.device) -> str:
    """Return `precision`, with `auto` resolved to half precision only if `device` supports it natively."""
    if precision == "fp16" and device.type == "cpu":
        raise InputError("--precision fp16 needs a GPU; use auto, bf16 or fp32")
    if precision != "auto":
        return precision
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    has_bf16 = device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
    has_bf16 = has_bf16 and torch.backends.cpu.get_cpu_capability() == "AVX512"  # ATEN_CPU_CAPABILITY can lower it
    return "bf16" if has_bf16 else "fp32"


def choose_attention(device: torch.device) -> str:
    """Return the attention implementation for `device`. On a CPU, fused attention is slower for short sequences."""
    return "eager" if device.type == "cpu" else "sdpa"


def measure_matmul_rate(device: torch.device, dtype: torch.dtype, repeats: int = 5) -> float:
    """Return the floating-point operations per second of a matrix product with the shape of an encoder layer's."""
    rows = 1024 if device.type == "cpu" else 131_072
    generator = torch.Generator(device)
    states, weights = (
        (torch.randn(size, 768, device=device, generator=generator) * 9).to(dtype) for size in (rows, 3072)
    )
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        (states @ weights.T)[0, 0].item()
        times.append(time.perf_counter() - start)
    return 2 * rows * weights.numel() / min(times)
