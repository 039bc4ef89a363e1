"""`pytest --driftgate`. Every pytest session loads this module, so it imports nothing else until it is asked for."""

import pytest

_SETTINGS = ("driftgate_config", "driftgate_no_baseline", "driftgate_all")


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("driftgate").addoption
    add("--driftgate", action="store_true", help="Add a test for each case and gate of the Driftgate project.")
    add("--driftgate-config", metavar="PATH", help="The project's file or folder. Default: the nearest one.")
    add("--driftgate-no-baseline", action="store_true", help="Judge this run alone.")
    add("--driftgate-all", action="store_true", help="Check the contracts' properties too.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "driftgate: a case or a gate of a Driftgate project")
    if config.getoption("driftgate"):
        from driftgate.pytest_plugin.collecting import Plugin

        config.pluginmanager.register(Plugin(config), "driftgate-project")
    elif any(map(config.getoption, _SETTINGS)):
        raise pytest.UsageError("the --driftgate-* options need --driftgate")
