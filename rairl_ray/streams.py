"""Random streams, addressed by seed, purpose and position, so that none has state to save."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    ACTOR = 1
    CRITIC = 2
    REWARD = 3
    CLONING = 4
    UPDATES = 5
    SAMPLING = 6
    EVALUATION = 7
    RECORDING = 8
    PLAYBACK = 9
    TASK_REWARD = 10
    SCALING = 11


def generator(seed: int, stream: Stream, *position: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *position)))
