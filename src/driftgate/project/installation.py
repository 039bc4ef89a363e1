"""This copy of Driftgate: where it came from, and the commands of the installer that put it here."""

import json
import re
import site
import sys
import sysconfig
import tomllib
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from driftgate.errors import DriftgateError

NAME = "driftgate"
PACKAGE = Path(__file__).parent.parent
UV_RECEIPT, PIPX_RECEIPT = Path(sys.prefix, "uv-receipt.toml"), Path(sys.prefix, "pipx_metadata.json")
Command = list[str]


@dataclass(frozen=True)
class Source:
    """What an installer records of a package that did not come from an index (PEP 610)."""

    url: str
    vcs: str | None = None
    ref: str | None = None
    commit: str | None = None
    subdirectory: str | None = None
    is_editable: bool = False

    @classmethod
    def of(cls, distribution: metadata.Distribution) -> "Source | None":
        if not (text := distribution.read_text("direct_url.json")):
            return None
        found = json.loads(text)
        vcs = found.get("vcs_info", {})
        editable = found.get("dir_info", {}).get("editable", False)
        ref, commit = vcs.get("requested_revision"), vcs.get("commit_id")
        return cls(found["url"], vcs.get("vcs"), ref, commit, found.get("subdirectory"), editable)

    def at(self, ref: str | None) -> str:
        address = f"{self.vcs}+{self.url}" + (f"@{ref}" if ref else "") if self.vcs else self.url
        return address + (f"#subdirectory={self.subdirectory}" if self.subdirectory else "")


def installed() -> dict[str, metadata.Distribution]:
    """The packages beside this one, by their normalised names, as they are now."""
    metadata.MetadataPathFinder().invalidate_caches()
    found = metadata.distributions(path=[str(PACKAGE.parent)])
    return {re.sub(r"[-_.]+", "-", each.name).lower(): each for each in found if each.name}


def requirement(distribution: metadata.Distribution) -> str:
    """What would install this very package again."""
    source = Source.of(distribution)
    return source.at(source.commit) if source else f"{distribution.name}=={distribution.version}"


class Installation:
    def __init__(self) -> None:
        if (own := installed().get(NAME)) is None:
            raise DriftgateError(
                f"this copy runs from its source in {PACKAGE.parent}: update that with git, "
                "or remove it with the installer that you used"
            )
        self.distribution = own
        self.version = own.version
        self.source = Source.of(own)
        self._is_users = PACKAGE.parent.resolve() == Path(site.getusersitepackages()).resolve()
        if not self._is_users and PACKAGE.parent.resolve() != Path(sysconfig.get_path("purelib")).resolve():
            raise DriftgateError(f"this copy lies in {PACKAGE.parent}, which no installer manages for this Python")
        self._receipt: dict[str, Any] = {}
        self.installer: Literal["uv tool", "pipx", "uv pip", "pip"] = "pip"
        # As a mere dependency of another tool, it must not replace or remove that tool.
        if UV_RECEIPT.exists() and Path(sys.prefix).name == NAME:
            self.installer = "uv tool"
            self._receipt = tomllib.loads(UV_RECEIPT.read_text("utf-8"))["tool"]
        elif PIPX_RECEIPT.exists():
            self.installer = "pipx"
            self._receipt = json.loads(PIPX_RECEIPT.read_bytes())["main_package"]
            if self._receipt["package"] != NAME:
                raise DriftgateError(f"this copy is part of pipx's '{self._receipt['package']}'; use pipx on that")
        elif (own.read_text("INSTALLER") or "").strip() == "uv":
            self.installer = "uv pip"

    def pip(self, verb: str, *arguments: str) -> Command:
        """A command on this environment's packages alone."""
        if self.installer.startswith("uv"):
            return ["uv", "pip", verb, "--python", sys.executable, *arguments]
        user = ["--user"] if self._is_users and verb == "install" else []
        pip = ["pipx", "runpip", Path(sys.prefix).name] if self.installer == "pipx" else [sys.executable, "-m", "pip"]
        return [*pip, verb, *user, *arguments]

    def install(self, address: str, *, same_version: bool) -> list[Command]:
        """By its address, so that no index is ever asked for a package of this name."""
        wanted = f"{NAME} @ {address}"
        if self.installer == "uv tool":
            own, *others = self._receipt["requirements"]
            python = ["--python", self._receipt["python"]] if "python" in self._receipt else []
            beside = [word for other in others for word in _beside(other)]
            wanted = f"{NAME}{_extras(own)} @ {address}"
            return [["uv", "tool", "install", "--reinstall-package", NAME, *python, *beside, wanted]]
        if self.installer == "pipx":
            extras = re.search(r"\[[\w,. -]+\]", self._receipt["package_or_url"])
            suffix = [f"--suffix={self._receipt['suffix']}"] if self._receipt.get("suffix") else []
            return [["pipx", "install", "--force", *suffix, f"{NAME}{extras[0] if extras else ''} @ {address}"]]
        if self.installer == "uv pip":
            return [self.pip("install", "--reinstall-package", NAME, wanted)]
        # pip leaves a package alone if only its commit differs. An old pip refuses a name before `git+file:///`.
        again = [self.pip("install", "--force-reinstall", "--no-deps", address)] if same_version else []
        return [self.pip("install", address), *again]

    def uninstall(self) -> Command:
        if self.installer in ("uv tool", "pipx"):
            return [*self.installer.split(), "uninstall", Path(sys.prefix).name]
        return self.pip("uninstall", *(["--yes"] if self.installer == "pip" else []), NAME)


def _extras(entry: dict[str, Any]) -> str:
    return f"[{','.join(entry['extras'])}]" if entry.get("extras") else ""


def _beside(entry: dict[str, Any]) -> list[str]:
    """uv drops what was installed `--with` a tool, unless it is named again."""
    source = Source.of(present) if (present := installed().get(entry["name"])) else None
    if source and source.is_editable:
        return ["--with-editable", source.url]
    place = f" @ {source.at(source.ref)}" if source else entry.get("specifier", "")
    return [
        "--with",
        entry["name"] + _extras(entry) + place + (f" ; {entry.get('marker')}" if "marker" in entry else ""),
    ]
