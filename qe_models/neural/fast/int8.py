"""An encoder's linear layers in int8, on a CPU.

Each token has a scale of its own and the products are exact, so a score does not depend on its batch. XLM-R's outliers
lie in the same few channels whatever the text. So each channel is first centred and narrowed, by amounts measured on a
fixed probe, and the weights take up the difference (as in SmoothQuant, Xiao et al., 2023).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qe_data.runtime.compiling import compile_kernel
from qe_models.neural.fast import onednn

_ROW_MULTIPLE = 16
_SMOOTHING_EXPONENT = 0.4  # the exponent of a channel's spread that the weights take


@compile_kernel(fastmath=True)
def _quantise_rows(
    states: np.ndarray, centres: np.ndarray, channel_scales: np.ndarray, codes: np.ndarray, ranges: np.ndarray
) -> None:
    """Write each token's uint8 `codes`, and its quantisation step and minimum to `ranges`."""
    values = np.empty(states.shape[1], np.float32)
    bits = values.view(np.int32)
    for token in range(len(states)):
        for channel in range(len(values)):
            values[channel] = (states[token, channel] - centres[channel]) * channel_scales[channel]
        # Floats of one sign are ordered as their bits are, and only the maximum of integers is vectorised.
        above = below = np.int32(0)
        for channel in range(len(values)):
            above, below = max(above, bits[channel]), max(below, np.int32(bits[channel] ^ np.int32(-(2**31))))
        high, low = np.int32(above).view(np.float32), -np.int32(below).view(np.float32)
        step = np.float32(np.maximum(high - low, 1e-12) / 254)
        ranges[token, 0], ranges[token, 1], steps = step, low, np.float32(1 / step)
        for channel in range(len(values)):
            codes[token, channel] = np.uint8(np.int32((values[channel] - low) * steps + np.float32(0.5)))


@compile_kernel(fastmath=True)
def _rescale(products: np.ndarray, ranges: np.ndarray, sums: np.ndarray, bias: np.ndarray) -> None:
    """Dequantise `products` in place, with each token's step and minimum from `ranges`."""
    for token in range(len(ranges)):
        row, step, low = products[token], ranges[token, 0], ranges[token, 1]
        for channel in range(len(row)):
            row[channel] = row[channel] * step + low * sums[channel] + bias[channel]


def _quantise_states(states: Tensor, centres: np.ndarray, channel_scales: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """Return codes and ranges. The codes are padded, as oneDNN compiles a kernel for each row count."""
    codes = np.empty((len(states) + -len(states) % _ROW_MULTIPLE, states.shape[1]), np.uint8)
    ranges = np.empty((len(states), 2), np.float32)
    _quantise_rows(states.contiguous().numpy(), centres, channel_scales, codes, ranges)
    return torch.from_numpy(codes), ranges


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear, centres: Tensor, spreads: Tensor) -> None:
        super().__init__()
        weight = linear.weight
        sizes = weight.square().sum(0).sqrt_().clamp(min=1e-6)
        widths = spreads.clamp(min=0.1 * spreads.mean().item() + 1e-6) ** _SMOOTHING_EXPONENT
        widths /= sizes ** (1 - _SMOOTHING_EXPONENT)
        weight = weight * widths
        steps = onednn.compute_quantisation_steps(weight)
        rounded = weight.div_(steps[:, None]).round_()
        self.centres, self.channel_scales = centres.numpy(), (1 / widths).numpy()
        self.sums, self.offsets = (rounded.sum(1) * steps).numpy(), (linear.bias + linear.weight @ centres).numpy()
        self.multiply = onednn.Int8Product(rounded.to(torch.int8), steps)

    def forward(self, states: Tensor) -> Tensor:
        codes, ranges = _quantise_states(states.reshape(-1, states.shape[-1]), self.centres, self.channel_scales)
        products = self.multiply(codes).numpy()
        _rescale(products, ranges, self.sums, self.offsets)
        return torch.from_numpy(products[: len(ranges)].reshape(*states.shape[:-1], -1))


class _FrozenProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, states: Tensor, layer: Int8Linear, transposed: Int8Linear) -> Tensor:
        context.transposed = transposed
        return Int8Linear.forward(layer, states.detach())

    @staticmethod
    def backward(context: Any, gradients: Tensor) -> tuple[Tensor, None, None]:
        return context.transposed(gradients), None, None


class DifferentiableInt8Linear(Int8Linear):
    """A frozen layer below an adapter. The gradient of its input is an int8 product too (Wortsman et al., 2023)."""

    def __init__(self, linear: nn.Linear, centres: Tensor, spreads: Tensor) -> None:
        super().__init__(linear, centres, spreads)
        transposed = nn.Linear(linear.out_features, linear.in_features, device="meta")
        transposed.weight = nn.Parameter(linear.weight.T.contiguous(), requires_grad=False)
        transposed.bias = nn.Parameter(torch.zeros(linear.in_features), requires_grad=False)
        self.transposed = Int8Linear(transposed, torch.zeros(linear.out_features), torch.ones(linear.out_features))

    def forward(self, states: Tensor) -> Tensor:
        return _FrozenProduct.apply(states, self, self.transposed)


def quantise_linear_layers(
    encoder: nn.Module, run_probe: Callable[[], Any], layer_class: type[Int8Linear] = Int8Linear
) -> dict[str, nn.Module]:
    """Return an int8 replacement for each linear layer of `encoder`, by name. `run_probe` calls it once."""
    layers: dict[str, nn.Module] = {}

    def create_hook(name: str) -> Callable[..., None]:
        def measure(linear: nn.Linear, inputs: tuple[Tensor]) -> None:
            states = inputs[0].flatten(0, -2)
            centres = states.mean(0)
            layers[name] = layer_class(linear, centres, (states - centres).square_().mean(0).sqrt_())

        return measure

    linears = [
        (name, module)
        for name, module in encoder.named_modules()
        if isinstance(module, nn.Linear) and "lora_" not in name
    ]
    hooks = [linear.register_forward_pre_hook(create_hook(name)) for name, linear in linears]
    run_probe()
    for hook in hooks:
        hook.remove()
    return layers
