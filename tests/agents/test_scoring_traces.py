from agent_kit import Api, trace


def test_agents_with_only_observed_manifests_are_each_held_to_their_own_tools():
    api = Api()
    for name, kind in (("words", "string"), ("sums", "number")):
        schema = {"input_schema": {"type": "object", "properties": {"q": {"type": kind}}}}
        find = {"component_type": "tool", "component_name": "find", "schema_json": schema}
        api.register_manifest(manifest={"agent_name": name, "components": [find]})
        api.add(trace("Hi", ("find", {"q": "x"}), agent_name=name))
    api.add_evaluator(template_id="tool_args_valid")
    tally = api.run_evaluators()["evaluators"]["tool_args_valid"]
    assert (tally["passed"], tally["failed"]) == (1, 1)
