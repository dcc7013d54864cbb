"""The W&B workspace, as code."""

import hashlib
from collections.abc import Sequence
from typing import Any

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as ws

_SECTIONS = {
    "Score": ("score", "clone_score", "eval_return"),
    "Success": ("success_rate", "clone_success_rate"),
    "Without a simulator": ("held_out_error",),
    "Divergence to the expert": ("divergence_q1", "divergence_q1_5", "divergence_q2"),
    "Discriminator health": (
        "discriminator_loss",
        "discriminator_on_expert",
        "discriminator_on_agent",
        "discriminator_slope",
        "reward_mean",
    ),
    "Throughput": ("steps_per_second", "cpu_seconds"),
}


def build_workspaces(entity: str, project: str, envs: Sequence[str]) -> list[Any]:
    """One saved view for each environment, with its runs grouped by algorithm and q."""
    return [
        ws.Workspace(
            entity=entity,
            project=project,
            name=f"RAIRL on {env}",
            settings=ws.WorkspaceSettings(x_axis="env_steps"),
            runset_settings=ws.RunsetSettings(
                filters=[ws.Config("env") == env], groupby=[ws.Config("algo"), ws.Config("q")]
            ),
            sections=[
                ws.Section(
                    name=name,
                    is_open=True,
                    panels=[panels.LinePlot(title=key, x="env_steps", y=[key]) for key in keys],
                )
                for name, keys in _SECTIONS.items()
            ],
        )
        for env in envs
    ]


def save_workspace(workspace: Any) -> str:
    """Save it in place of the view that it was saved as before, and return its address."""
    # The library draws a random address for each new view, and has no public way to list them.
    digest = hashlib.sha256(workspace.name.encode()).hexdigest()[:11]
    workspace._internal_name = f"nw-{digest}-v"
    try:
        view = ws.Workspace.from_url(workspace.url)
    except ValueError:
        view = workspace
    view.settings, view.runset_settings = workspace.settings, workspace.runset_settings
    view.sections = workspace.sections
    return str(view.save().url)
