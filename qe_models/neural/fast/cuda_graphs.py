"""A training step as a CUDA graph. At QE's batch sizes a GPU otherwise waits for Python to launch each kernel."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

LENGTH_STEP = 16  # batches are padded to a multiple of this, as each shape needs a graph of its own


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: dict[str, Tensor]
    loss: Tensor


class GraphedStep:
    """Runs a model forwards and backwards, and adds to its gradients as `loss.backward()` would."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.gradients = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.loss_scale = torch.ones((), device=self.parameters[0].device)
        self.pool, self.stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        self.recordings: dict[torch.Size, _Recording] = {}

    def __call__(self, inputs: dict[str, Tensor], loss_scale: float) -> Tensor:
        """Return the loss times `loss_scale`, this batch's fraction of an optimiser step."""
        shape = inputs["input_ids"].shape
        if shape not in self.recordings:
            self.recordings[shape] = self._record({name: tensor.clone() for name, tensor in inputs.items()})
        graph, recorded, loss = self.recordings[shape]
        if self.parameters[-1].grad is None:
            torch._foreach_zero_(self.gradients)
            for parameter, gradient in zip(self.parameters, self.gradients, strict=True):
                parameter.grad = gradient
        for name, tensor in inputs.items():
            recorded[name].copy_(tensor)
        self.loss_scale.fill_(loss_scale)
        graph.replay()
        return loss.clone()

    def _compute_gradients(self, inputs: dict[str, Tensor]) -> tuple[Tensor, tuple[Tensor, ...]]:
        loss = self.model(**inputs).loss * self.loss_scale
        return loss.detach(), torch.autograd.grad(loss, self.parameters, materialize_grads=True)

    def _record(self, inputs: dict[str, Tensor]) -> _Recording:
        self.model.train()
        self.stream.wait_stream(torch.cuda.current_stream())
        # Libraries set themselves up in a first run. It must not use up dropout's random numbers, or a resumed
        # training, which records again, would diverge.
        with torch.random.fork_rng([self.loss_scale.device]), torch.cuda.stream(self.stream):
            self._compute_gradients(inputs)
        torch.cuda.current_stream().wait_stream(self.stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
            loss, gradients = self._compute_gradients(inputs)
            torch._foreach_add_(self.gradients, gradients)
        return _Recording(graph, inputs, loss)
