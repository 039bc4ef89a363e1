"""`driftgate manifests`."""

from pathlib import Path
from typing import Any

import click

from driftgate.cli import console, options
from driftgate.cli.workspace import common
from driftgate.errors import DriftgateError


@click.group()
def manifests() -> None:
    """Record and compare what your agents are made of."""


@manifests.command()
@click.argument("file", type=options.FILE)
@click.option("--agent-name", "--agent", help="The agent, if the file names none.")
@click.option("--promote", is_flag=True, help="Also make it the active manifest, as on a deployment.")
@common.shown
def register(file: Path, agent_name: str | None, promote: bool, as_json: bool) -> None:
    """Register a manifest FILE: the plain form, an SDK snapshot or an AgentVersion contract."""
    from driftgate.render.workspace import registered
    from driftgate.workspace.manifest_files import read_manifest_file
    from driftgate.workspace.manifests import register_manifest

    manifest = read_manifest_file(file, agent_name)
    if agent_name and manifest["agent_name"] != agent_name:
        raise DriftgateError(f"{file} describes the agent '{manifest['agent_name']}', not '{agent_name}'")
    common.show(common.call(register_manifest, manifest=manifest, promote=promote, adopt=True), as_json, registered)


@manifests.command("list")
@common.agent_filter
@common.paging
@common.shown
def list_(as_json: bool, **fields: Any) -> None:
    """List manifests, newest first."""
    from driftgate.render.workspace import manifest_list
    from driftgate.workspace.manifests import list_manifests

    common.show(common.call(list_manifests, **fields), as_json, manifest_list)


@manifests.command()
@click.argument("manifest_id")
@click.option("--contract", is_flag=True, help="Print it as an AgentVersion contract.")
@common.shown
def show(manifest_id: str, contract: bool, as_json: bool) -> None:
    """Show one manifest."""
    from driftgate.render.workspace import manifest_detail
    from driftgate.workspace.manifests import export_contract, show_manifest

    if not contract:
        common.show(common.call(show_manifest, manifest_id=manifest_id), as_json, manifest_detail)
        return
    exported = common.call(export_contract, manifest_id=manifest_id)
    if exported.left_out:
        console.say(f"warning: a contract has no room for {', '.join(exported.left_out)}, so its hash ignores that")
    console.show_json(exported.manifest)


@manifests.command()
@click.argument("old")
@click.argument("new", required=False)
@common.shown
def diff(old: str, new: str | None, as_json: bool) -> None:
    """Compare two manifests, each an id or a file. Given one id, compare it with the one before it."""
    from driftgate.render.workspace import manifest_diff
    from driftgate.workspace.manifest_files import read_manifest_file
    from driftgate.workspace.manifests import diff_manifests

    def side(given: str) -> Any:
        is_file = Path(given).suffix.lower() in (".json", ".yaml", ".yml") or Path(given).is_file()
        return read_manifest_file(Path(given)) if is_file else given

    sides = {"old": side(old), "new": side(new)} if new else {"new": side(old)}
    common.show(common.call(diff_manifests, **sides), as_json, manifest_diff)


@manifests.command()
@click.argument("manifest_id")
@common.shown
def promote(manifest_id: str, as_json: bool) -> None:
    """Make a manifest the active one, which checks compare with."""
    from driftgate.render.ansi import literal
    from driftgate.workspace.manifests import promote_manifest

    promoted = common.call(promote_manifest, manifest_id=manifest_id)
    common.show(
        promoted, as_json, lambda _: [literal(f"{promoted.agent_name} {promoted.version_label} is now active.")]
    )


@manifests.command("policy")
@click.argument("preset", type=common.PRESETS, required=False)
@click.option("--agent-name", "--agent", help="This agent's policy, in place of the whole workspace's.")
@click.option("--set", "settings", multiple=True, help="Such as model_runtime.on_major=replay; repeatable.")
@common.shown
def policy_(preset: str | None, agent_name: str | None, settings: tuple[str, ...], as_json: bool) -> None:
    """Show what is done with traces that a change touches, or replace that with a PRESET and --set."""
    from driftgate.render.workspace import policy
    from driftgate.workspace.policies import set_policy, show_policy

    overrides: dict[str, dict[str, str]] = {}
    for setting in settings:
        key, _, action = setting.partition("=")
        surface, _, grade = key.partition(".")
        overrides.setdefault(surface, {})[grade] = action
    if preset or settings:
        given = {"preset": preset or "default", "overrides": overrides}
        common.show(common.call(set_policy, agent_name=agent_name, policy=given), as_json, policy)
    else:
        common.show(common.call(show_policy, agent_name=agent_name), as_json, policy)
