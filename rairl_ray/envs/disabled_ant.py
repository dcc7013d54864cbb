"""Gymnasium's Ant with two disabled legs, after Fu et al. 2018."""

import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from gymnasium.envs.mujoco.ant_v5 import AntEnv
from gymnasium.utils import EzPickle

_LEGS, _LENGTH, _STRENGTH = (3, 4), 0.5, 1 / 30


class DisabledAnt(AntEnv):
    """The two legs on its right are half as long, and their motors have a thirtieth of the force.

    Observations, actions, rewards and keywords are those of Ant-v5.
    """

    def __init__(self, **options: Any) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "ant.xml"
            path.write_bytes(_model())
            super().__init__(str(path), **options)
        EzPickle.__init__(self, **options)


def _model() -> bytes:
    source = files("gymnasium.envs.mujoco") / "assets" / "ant.xml"
    root = ElementTree.fromstring(source.read_bytes())
    for leg in _LEGS:
        for part in root.iterfind(f".//body[@name='aux_{leg}']//*"):
            if key := {"geom": "fromto", "body": "pos"}.get(part.tag):
                _scale(part, key, _LENGTH)
        for joint in ("hip", "ankle"):
            for motor in root.iterfind(f".//motor[@joint='{joint}_{leg}']"):
                _scale(motor, "gear", _STRENGTH)
    return bytes(ElementTree.tostring(root))


def _scale(element: ElementTree.Element, key: str, factor: float) -> None:
    element.set(key, " ".join(str(factor * float(one)) for one in element.attrib[key].split()))
