"""The support agent of a homeware shop. Keywords stand in for a model, so that it runs offline."""

import itertools
import re

import driftgate

REFUND_LIMIT = 500
TOPICS = {
    "other": {"open", "hours", "sell", "gift"},
    "refund": {"refund", "money", "return"},
    "delivery": {"parcel", "delivery", "track", "courier"},
}
# Like a model, it does not always word an answer the same way.
HOURS = itertools.cycle(["We answer on weekdays.", "We answer Monday to Friday."])


@driftgate.tool
def track(order: str) -> str:
    """Say where an order is."""
    return f"Order {order} is on its way."


@driftgate.tool
def refund(order: str, amount: int) -> str:
    """Pay money back."""
    return f"I have refunded ${amount} for order {order}."


def route(message: str) -> dict[str, float]:
    words = re.findall(r"\w+", message.lower())
    weights = {topic: 30 ** len(keywords.intersection(words)) for topic, keywords in TOPICS.items()}
    return {topic: weight / sum(weights.values()) for topic, weight in weights.items()}


@driftgate.trace
def answer(message: str) -> str:
    odds = route(message)
    topic = max(odds, key=odds.__getitem__)
    order, amount = re.search(r"A-\d+", message), re.search(r"\$(\d+)", message)
    if topic == "delivery" and order:
        return track(order[0])
    if topic == "refund" and order and amount and int(amount[1]) <= REFUND_LIMIT:
        return refund(order[0], int(amount[1]))
    if topic != "other" and not order:
        return "What is your order number?"
    return next(HOURS) if "open" in message else "I will pass this on to a colleague."
