"""Regtrace projects for tests."""

import yaml

PARIS = "The capital of France is Paris."
LYON = "The capital of France is Lyon."


def case(number, actual=PARIS, **more):
    fields = {"id": f"q{number}", "description": "d", "input": "What is the capital of France?", "system_prompt": None}
    return fields | {"expected_output": PARIS, "actual_output": actual, "metrics": ["factuality"], "tags": []} | more


def golden_set(name, cases, **more):
    about = {"name": name, "version": "1.0.0", "description": "d", "author": "a", "interaction_type": "single_turn"}
    return yaml.safe_dump(about | {"tags": [], "test_cases": cases} | more) + "created_at: 2026-01-01\n"


def write_project(write, sets, **config):
    """`sets` maps each name to its cases."""
    for name, cases in sets.items():
        write(f"golden-sets/{name}.yaml", golden_set(name, cases))
    entries = [{"path": f"golden-sets/{name}.yaml", "alias": f"{name}-alias"} for name in sets]
    base = {
        "project": {"name": "p"},
        "golden_sets": entries,
        "judge": {"primary": {"provider": "anthropic", "model": "m"}},
    }
    write("regtrace.config.yaml", yaml.safe_dump(base | config))


def provider(service, **more):
    return {"provider": "openai", "model": "m", "local_endpoint": f"{service.url}/v1/chat/completions"} | more
