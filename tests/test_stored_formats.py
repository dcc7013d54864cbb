"""What an earlier release wrote still opens, with the values that it had then."""

import shutil

import pytest
from helpers import ROOT, call, command

from rairl_ray import load_policy, load_results, load_reward

STORED = ROOT / "tests" / "stored"


def test_version_1_has_its_policy_reward_and_results():
    path = STORED / "version_1"
    assert load_policy(path).act([1, 0, 0.5]) == pytest.approx([0.0164633], abs=1e-6)
    assert load_reward(path)([1, 0, 0.5], [1], [1, 0, 1], True) == pytest.approx(-0.41423, abs=1e-5)
    assert load_results(path)["eval_return"].tolist() == pytest.approx([-1182.32985, -1236.03888])


def test_version_1_resumes_and_reports(tmp_path, capsys):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    flags = ("--resume", "--stop", '{"env_steps": 200}', "--storage-path", tmp_path)
    command("rllib", "train", tmp_path / "version_1.yaml", *flags)
    assert load_results(tmp_path)["updates"].tolist() == [0, 50, 150]
    call(capsys, "report", tmp_path)
