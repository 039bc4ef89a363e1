import asyncio

import pytest
from builders import echo_contract

import driftgate


async def echo(text):
    return text


def test_the_public_names():
    assert set(dir(driftgate)) >= {"Answer", "RunRecord", "load_report", "run", "test", "validate"}
    assert all(getattr(driftgate, name).__doc__ for name in dir(driftgate))


def test_it_works_inside_a_running_loop():
    async def notebook():
        return driftgate.test(echo_contract(None), backend=echo), await driftgate.test_async(
            echo_contract(None), backend=echo
        )

    assert all(asyncio.run(notebook()))


def test_a_failed_run_is_falsy_and_says_why():
    record = driftgate.test(echo_contract(None), backend=str.upper)
    assert not record
    assert repr(record) == "<RunRecord echo: fail; failed_cases is 3; it must be at most 0>"


@pytest.mark.parametrize("options", [{"repeats": 0}, {"max_concurrency": 1000}, {"tags": "smoke"}, {"cahce": True}])
def test_bad_options_are_refused(options):
    with pytest.raises(driftgate.DriftgateError, match="invalid option"):
        driftgate.test(echo_contract(None), backend=echo, **options)


def test_a_function_can_ask_for_a_retry(write):
    write(
        "flaky_app.py",
        """
        import driftgate
        faults = [driftgate.BackendError("busy", retry=True)]
        def answer(text):
            if faults:
                raise faults.pop()
            return driftgate.Answer(text, usage={"input_tokens": 2})
        """,
    )
    write("driftgate.yaml", "contracts: c.json")
    write(
        "c.json",
        echo_contract({"provider": "python", "function": "flaky_app:answer", "max_retries": 1, "retry_backoff_s": 0}),
    )
    (record,) = driftgate.run().runs
    assert (record.passed, record.provenance.calls.retries, record.metrics.usage) == (True, 1, {"input_tokens": 6})


def test_cases_that_are_no_list_are_refused():
    with pytest.raises(driftgate.InvalidInput, match="a path or a list of cases"):
        driftgate.test({"evaluators": ["equals"]}, backend=str, dataset=(case for case in [{"input": "q"}]))
