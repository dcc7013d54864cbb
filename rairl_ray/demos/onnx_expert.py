"""An ONNX file as a function from an observation to an action."""

import math
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from rairl_ray.errors import InputError, describe
from rairl_ray.spaces import Spaces


class OnnxExpert:
    """The graph takes the observation, or a Dict's parts by name. Its first output is the action.

    For discrete actions, that may also be a probability or a value for each.
    """

    def __init__(self, path: Path, spaces: Spaces) -> None:
        try:
            model = onnx.load(path)
            self._evaluator = ReferenceEvaluator(model)
        except Exception as error:
            raise InputError(f"{path} cannot be run as an ONNX model. {describe(error)}") from error
        weights = {tensor.name for tensor in model.graph.initializer}
        self._inputs = {
            i.name: i.type.tensor_type for i in model.graph.input if i.name not in weights
        }
        self._spaces = spaces
        space = spaces.observation
        self._by_key = isinstance(space, gym.spaces.Dict) and set(self._inputs) <= set(space.spaces)
        if not self._inputs or (len(self._inputs) > 1 and not self._by_key):
            raise InputError(
                f"{path} has the inputs {[*self._inputs]}. It needs one for the observation, or "
                "one for each key of a Dict."
            )

    def __call__(self, observation: Any) -> Any:
        feeds = {
            name: self._fed(name, observation[name] if self._by_key else observation)
            for name in self._inputs
        }
        output = np.ravel(self._evaluator.run(None, feeds)[0])  # type: ignore[index]
        spaces = self._spaces
        scored = spaces.discrete and output.size == spaces.action_size > 1
        return (
            output.argmax() + spaces.action.start
            if scored and np.isfinite(output).all()
            else output
        )

    def _fed(self, name: str, values: Any) -> np.ndarray:
        tensor = self._inputs[name]
        # A size that is left open is the batch's.
        shape = [dimension.dim_value or 1 for dimension in tensor.shape.dim]
        if not self._by_key and (isinstance(values, dict) or np.size(values) != math.prod(shape)):
            values = self._spaces.flatten(values)
        if np.size(values) != math.prod(shape):
            raise InputError(
                f"Its input '{name}' has shape {shape}, but the observation has {np.size(values)} "
                "numbers."
            )
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        return np.asarray(values, dtype).reshape(shape)
