"""Keys and roles, on every route."""

import re

import pytest
from server_kit import serve_command, serving


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("store")) as served:
        yield served


def test_the_first_start_prints_an_admin_key_once_and_keys_are_stored_hashed(cli, folder):
    with serve_command(folder) as server:
        (admin,) = re.findall(r"dai_sk_\w+", server.printed)
        remotely = ("--base-url", server.url, "--api-key")
        made = cli("keys", "create", "ci", "--role", "member", *remotely, admin).out
        assert re.fullmatch(r"dai_sk_\w+\n", made)
        assert cli("traces", "list", *remotely, made.strip()).code == 0
        assert "Revoked" in cli("keys", "revoke", "ci").out
        refused = cli("traces", "list", *remotely, made.strip())
        assert (refused.code, "revoked" in refused.err) == (2, True)
        server.terminate()
        assert server.wait(30) == 0
    with serve_command(folder) as server:
        assert "dai_sk_" not in server.printed
    assert re.findall(r"(\w+) +(?:admin|member) +2", cli("keys", "list").out) == ["admin", "ci"]
    kept = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert admin.encode() not in kept
    assert made.strip().encode() not in kept
