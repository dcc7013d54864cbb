"""A ReLU network as a function of one flat weight vector per member."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

Layer = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Mlp:
    """Maps inputs [member, row, feature] through weights [member, weight]."""

    sizes: tuple[int, ...]
    layer_norm: bool = False
    product_dtype: torch.dtype = torch.float32
    exact_output: bool = True

    @property
    def num_weights(self) -> int:
        return sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(self.sizes))

    def initial_weights(self, rng: np.random.Generator, output_scale: float = 1.0) -> Tensor:
        parts = [
            rng.uniform(-1, 1, (fan_in + 1) * fan_out) / np.sqrt(fan_in)
            for fan_in, fan_out in pairwise(self.sizes)
        ]
        parts[-1] *= output_scale
        return torch.tensor(np.concatenate(parts), dtype=torch.float32)

    def layers(self, weights: Tensor) -> list[Layer]:
        """Views of `weights`: for each layer a matrix [member, in, out] and a bias."""
        shapes = [(rows, out) for fan_in, out in pairwise(self.sizes) for rows in (fan_in, 1)]
        chunks = weights.split([rows * out for rows, out in shapes], dim=-1)
        views = [chunk.unflatten(-1, shape) for chunk, shape in zip(chunks, shapes, strict=True)]
        return list(zip(views[::2], views[1::2], strict=True))

    def to_arrays(self, name: str, weights: Tensor) -> dict[str, np.ndarray]:
        """One member's, in the layout of torch.nn.Linear."""
        arrays = {}
        for index, (matrix, bias) in enumerate(self.layers(weights)):
            arrays[f"{name}.{index}.weight"] = matrix[0].T.numpy()
            arrays[f"{name}.{index}.bias"] = bias[0, 0].numpy()
        return arrays

    def from_arrays(self, name: str, arrays: Mapping[str, np.ndarray]) -> Tensor:
        parts = [
            arrays[f"{name}.{index}.{part}"].T.ravel()
            for index in range(len(self.sizes) - 1)
            for part in ("weight", "bias")
        ]
        return torch.from_numpy(np.concatenate(parts)).reshape(1, self.num_weights)

    def __call__(self, weights: Tensor, inputs: Tensor) -> Tensor:
        layers = self.layers(weights)
        for matrix, bias in layers[:-1]:
            inputs = self._affine(inputs, matrix, bias)
            if self.layer_norm:
                inputs = torch.nn.functional.layer_norm(inputs, inputs.shape[-1:])
            inputs = inputs.relu()
        matrix, bias = layers[-1]
        if self.exact_output:
            return _exact_product(inputs, matrix) + bias
        return self._product(inputs, matrix).float() + bias

    def input_gradient(self, weights: Tensor, inputs: Tensor, output_weights: Tensor) -> Tensor:
        """∇ of ⟨output_weights, output⟩, for a network without layer norm.

        Written out, a penalty on it costs a third fewer products than a double backward pass.
        """
        *hidden, (last, _) = self.layers(weights)
        gates = []
        with torch.no_grad():
            for matrix, bias in hidden:
                inputs = self._affine(inputs, matrix, bias).relu()
                gates.append(inputs > 0)
        gradient = _exact_product(output_weights, last.mT)
        for (matrix, _), gate in zip(reversed(hidden), reversed(gates), strict=True):
            gradient = self._product(gradient * gate, matrix.mT).float()
        return gradient

    def _affine(self, inputs: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
        """Added before the widening, the bias needs no float32 copy of the layer's gradient."""
        return (self._product(inputs, matrix) + bias.to(self.product_dtype)).float()

    def _product(self, left: Tensor, right: Tensor) -> Tensor:
        return torch.bmm(left.to(self.product_dtype), right.to(self.product_dtype))


def _exact_product(left: Tensor, right: Tensor) -> Tensor:
    """In float32, since values need more digits than bfloat16 has. A thin product is fused."""
    if right.shape[-1] == 1:
        return (left * right.mT).sum(-1, keepdim=True)
    return left * right if right.shape[-2] == 1 else torch.bmm(left, right)
