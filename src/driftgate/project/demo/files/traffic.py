"""Stands in for production: made-up customers talk to the agent, and each conversation is traced."""

import importlib
import random
from pathlib import Path

import yaml

import driftgate

MESSAGES = [
    "Please refund ${amount} for order {order}.",
    "I want my money back: ${amount}, order {order}.",
    "Where is my parcel? The order is {order}.",
    "Can you track {order} for me?",
    "Do you sell curtains?",
]

driftgate.init(agent_name="support")
driftgate.register_manifest(**yaml.safe_load(Path("agent.yaml").read_text("utf-8")))
agent, chance = importlib.import_module("shop_agent"), random.Random(1)
for _ in range(120):
    amount, order = round(chance.lognormvariate(4.5, 0.8)), f"A-{chance.randint(100, 999)}"
    agent.answer(chance.choice(MESSAGES).format(amount=amount, order=order))
if not driftgate.flush():
    raise SystemExit(f"the traces were not stored: {driftgate.export_status().last_error}")
