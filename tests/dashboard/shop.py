"""A small shop's project with something for every page. `extra` is added to each piece of its people's text."""

import contextlib
import json
import os
import random
import zlib
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

import msgspec

import driftgate
from driftgate.project.state import State
from driftgate.runs.agreement import agreement
from driftgate.server.dashboard.visits import href
from driftgate.workspace.base import open_workspace
from driftgate.workspace.operations import OPERATIONS

HOSTILE = (
    ' </title></pre></script><img src=x onerror=window.hit=1><script>window.hit=1</script>" onfocus="window.hit=1\' '
    "{{7*7}} \x1b[31m\u202e\n::error::x ##[error]y =1+1 " + "w" * 150
)
FAQ = {
    "refund-window": ("Can I return a lamp?", "You can return any item within 30 days for a full refund."),
    "free-delivery": ("Is delivery free?", "Delivery takes 3 to 5 working days and is free on orders over $50."),
    "opening-hours": ("Are you open at the weekend?", "We answer Monday to Friday, from 9:00 to 17:00."),
    "locked-out": ("I am locked out of my account.", "Choose Forgot password on the login page to get a reset link."),
    "warranty": ("Is the kettle under warranty?", "Electrical items have a warranty of 2 years."),
    "gift-cards": ("Do gift cards expire?", "Gift cards never expire."),
    "assembly": ("Can you assemble the wardrobe?", "We assemble furniture for $40 an item."),
    "change-address": ("Can I change my address?", "You can change the address until the order is packed."),
    "invoice": ("Where is my invoice?", "Invoices are under Orders in your account."),
    "damaged": ("My vase arrived broken.", "Send us a photo and we will replace it at no cost."),
    "payment": ("Can I pay in instalments?", "Orders over $300 can be paid in 3 instalments."),
    "abroad": ("Do you ship to Canada?", "We ship to Canada and Mexico."),
}  # fmt: skip
SLIPS = {
    "refund-window": "You can return any item within 14 days for store credit.",
    "free-delivery": "Delivery takes 3 to 5 working days and is free on orders over $75.",
    "warranty": "Electrical items have a warranty of 1 year.",
    "abroad": "We only ship to Canada.",
}
TEAMS = {"billing": "invoice", "shipping": "parcel", "returns": "refund", "account": "password"}
TEXT = {"type": "string"}


class Shop:
    def __init__(self, root, extra=""):
        self.root, self.extra = Path(root), extra
        self.agent = f"support{extra[:90]}"
        self.documents = {}
        # It is made for a whole module, before a test's own environment is.
        own = {name: value for name, value in os.environ.items() if not name.startswith(("DRIFTGATE_", "DECIMAL_"))}
        with contextlib.chdir(root), mock.patch.dict(os.environ, own, clear=True):
            self.workspace = open_workspace(State(self.root))
            self._record_agent()
            self._run_answers()
            self._run_routing()

    def call(self, operation, /, **fields):
        found = OPERATIONS[operation]
        return self.workspace.call(found, msgspec.convert(fields, found.request_type))

    def _write(self, name, content):
        (self.root / name).write_text(json.dumps(content), "utf-8")

    def _run_answers(self):
        extra = self.extra
        cases = [
            {"id": name + extra, "input": question + extra, "expected": answer + extra, "tags": [f"faq{extra}"]}
            for name, (question, answer) in FAQ.items()
        ]

        def backend(*slips):
            rules = [
                {"contains": question, "output": (SLIPS[name] if name in slips else answer) + extra}
                for name, (question, answer) in FAQ.items()
            ]
            return {"provider": "mock", "rules": rules}

        contract = {"name": "answers", "evaluators": ["equals", {"not_contains": "as an AI"}], "cases": cases}
        contract["requirements"] = {"min_pass_rate": 0.8}
        self._write("driftgate.yaml", {"contracts": ["answers.json"], "agents": {self.agent: "agent.json"}})
        self.runs = []
        for slips in (["abroad", "warranty"], ["abroad"], ["abroad"], ["refund-window", "free-delivery", "warranty"]):
            self._write("answers.json", contract | {"backend": backend(*slips)})
            self.documents["project"] = driftgate.run(ci=False)
            self.runs += self.documents["project"].runs
        self.documents["run"] = last = self.runs[-1]
        self.documents["diff"] = driftgate.diff(*self.runs[-2:])
        labels = {case.case_id: case.verdict == "passed" or index == 0 for index, case in enumerate(last.results)}
        self.documents["agreement"] = agreement(last, labels, None, {"min_kappa": 0.6})
        rivals = {"large": backend(), "small": backend("abroad", "warranty", "refund-window")}
        self.documents["side-by-side"] = driftgate.compare(contract | {"backends": rivals})
        talk = {"id": "talk", "turns": [{"user": f"I am Ann.{extra}"}, {"user": "Who am I?", "expected": "Ann"}]}

        def unreliable(text):
            if text == "Hello?":
                raise TimeoutError(f"no answer{extra}")
            return driftgate.Answer({"reply": f"Bob{extra}"}, context=[f"note{extra}"])

        odd = {"name": "odd", "evaluators": ["contains"], "cases": [talk, {"input": "Hello?", "expected": "Hi"}]}
        self.documents["errors"] = driftgate.test(odd, backend=unreliable, repeats=2)

    def _run_routing(self):
        rng, names = random.Random(1), {team + self.extra[:60]: word for team, word in TEAMS.items()}
        cases = [
            {
                "id": f"ticket-{number}",
                "input": f"Hello there. I have a question about my {word}, reference {number}. Thank you.{self.extra}",
                "expected": team,
            }
            for number, (team, word) in enumerate(rng.choices(list(names.items()), k=80))
        ]

        def route(text):
            noise = random.Random(zlib.crc32("".join(filter(str.isdigit, text)).encode()))
            boost = 0 if text.isupper() and "PARCEL" in text else 3
            weights = {t: 3 ** (noise.gauss(0, 1.2) + boost * (word in text.lower())) for t, word in names.items()}
            return {team: weight / sum(weights.values()) for team, weight in weights.items()}

        contract = {
            "decision": {"name": "routing", "type": "choice", "options": list(names)},
            "backend": {"provider": "mock"},
            "cases": cases,
            "requirements": {"min_accuracy": 0.8, "max_ece": 0.2},
            "properties": {"casing": {"max_flip_rate": 0, "styles": ["upper"], "samples": 1}},
            "production": {"requirements": {"min_accuracy": 0.8}},
        }
        self._write("routing.json", contract)
        self.documents["decision"] = record = driftgate.test("routing.json", backend=route, mode="all")
        self.documents["replay"] = driftgate.replay(record.run_id, backend=route)
        logged = [
            {"decision": "routing", "probabilities": case.result.probabilities, "selected": case.output}
            | {"outcome": case.expected}
            for case in record.results
        ]
        (self.root / "log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in logged), "utf-8")
        self.documents["check"] = driftgate.check("routing.json", "log.jsonl", baseline="log.jsonl")

    def _manifest(self, label, search, limit, tone, *more):
        def tool(name, **properties):
            schema = {"type": "object", "properties": properties, "required": list(properties)}
            return {"name": name, "description": f"Uses {', '.join(properties)}.{self.extra}", "schema": schema}

        tools = [tool("get_order", order_id=TEXT), tool(search, query=TEXT), *(tool(name, user=TEXT) for name in more)]
        return {
            "agent_name": self.agent,
            "version_label": label + self.extra[:40],
            "tools": [*tools, tool("refund", order_id=TEXT, amount={"type": "number", "maximum": limit})],
            "prompts": {"system": self._prompt(tone)},
            "models": {"default": {"provider": "openai", "model": "helper-large"}},
        }

    def _prompt(self, tone):
        return (
            "You help the customers of a homeware shop. Use the tools for every fact, never guess the state of an "
            f"order, and hand over to a colleague when you are asked to. Keep your replies {tone}.{self.extra}"
        )

    def _trace(self, number):
        extra, order, amount = self.extra, f"A-{1040 + number}", 180 + number * 47 % 320
        question, tool, args, answer = [
            (f"Where is order {order}?", "get_order", {"order_id": order}, "It left our warehouse this morning."),
            (f"Please refund ${amount} for {order}.", "refund", {"order_id": order, "amount": amount}, "It is done."),
            ("How do I clean a wool rug?", "search_faq", {"query": f"rug{extra}"}, "Blot it with cold water."),
            ("Close my account, please.", "close_account", {"user": f"u{number}"}, "Your account is closed."),
        ][3 if number % 20 == 19 else number % 3]
        began = datetime.now(UTC) - timedelta(minutes=37 * (60 - number))

        def span(name, kind, start, end, parent="root"):
            times = ((began + timedelta(milliseconds=at)).isoformat() for at in (start, end + number * 3))
            own = {"id": name, "name": name, "span_type": kind, "parent_span_id": parent, "status": "success"}
            return own | dict(zip(("started_at", "ended_at"), times, strict=True))

        asked = [{"role": "system", "content": self._prompt("short")}, {"role": "user", "content": question + extra}]
        request = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": tool, "arguments": args}}]}
        result, spent = {"ok": True, "note": f"done{extra}"}, {"model_name": "helper-large", "cost_usd": 0.0007}
        whole = span("root", "agent", 0, 2300, None) | {"name": self.agent, "attributes": {f"k{extra}": extra}}
        return {
            "id": f"{random.Random(number).getrandbits(128):032x}",
            "agent_name": self.agent,
            "session_id": f"chat-{number // 2}{extra}",
            "status": "error" if number % 25 == 7 else "success",
            "started_at": whole["started_at"],
            "ended_at": whole["ended_at"],
            "final_output": answer + extra,
            "spans": [
                whole,
                span("plan", "llm", 20, 700),
                span(tool, "tool", 900, 1250) | {"input_preview": json.dumps(args), "output_preview": result},
                span("orders database", "other", 950, 1150, tool),
                span("reply", "llm", 1450, 2280),
            ],
            "llm_calls": [
                spent | {"span_id": "plan", "rendered_input": asked, "output": request, "input_tokens": 212},
                spent
                | {"span_id": "reply", "rendered_input": [*asked, request, {"role": "tool", "content": result}]}
                | {
                    "output": {"role": "assistant", "content": answer + extra},
                    "input_tokens": 260,
                    "output_tokens": 18,
                },
            ],
            "eval_scores": [{"name": f"resolved{extra[:60]}", "score": 0.9 if number % 8 else 0.2, "reason": extra}]
            * bool(number % 5),
        }

    def _record_agent(self):
        self.old = self.call(
            "register_manifest", manifest=self._manifest("v1", "search_faq", 500, "short", "close_account")
        )
        self.trace_ids = self.call("ingest_traces", traces=[self._trace(number) for number in range(60)]).trace_ids
        candidate = self._manifest("v2", "search_help", 400, "brief")
        self._write("agent.json", candidate)
        self.check = self.call("regression_check", agent_name=self.agent, candidate=candidate)
        self.documents["regression-check"] = self.check
        self.documents["compat-check"] = self.call("compat_check", agent_name=self.agent)
        pair = {"old_manifest_id": self.old.manifest_id, "new_manifest_id": self.check.candidate_manifest_id}
        self.repair = self.call("apply_repair", **pair)
        self.replay = self.call("create_replay", agent_name=self.agent)
        for task, answer in zip(self.replay.tasks, ("A colleague will approve this refund.", ""), strict=False):
            replayed = {"agent_name": self.agent, "user_input": task.task_input.user_input, "final_output": answer}
            self.call("submit_replay", task_id=task.id, status="completed", trace=replayed)
        self.dataset = self.call("create_dataset", name=f"tuning{self.extra[:90]}", training_target_agent=self.agent)
        self.call("build_dataset", dataset_id=self.dataset.id)

    def addresses(self):
        """Of every page of the dashboard."""
        broken, tabs = self.check.traces[0].trace_id, ("checks", "manifests", "compatibility", "repairs", "replays")
        return {
            "runs": "/",
            "contract": href("", contract="answers"),
            "run": href("runs", self.runs[-1].run_id),
            "decision": href("runs", self.documents["decision"].run_id),
            "compare": href("compare", old=self.runs[-2].run_id, new=self.runs[-1].run_id),
            "traces": "/traces",
            "trace": href("traces", self.trace_ids[2]),
            "finding": href("traces", broken, check=self.check.id),
            "agents": "/agents",
            **{tab: href("agents", self.agent, tab=tab) for tab in tabs},
            "check": href("checks", self.check.id),
            "manifest": href("manifests", self.check.candidate_manifest_id),
            "repair": href("repair", self.repair.batch_id),
            "replay": href("replays", self.replay.id),
            "datasets": "/datasets",
            "dataset": href("datasets", self.dataset.id),
        }
