"""A very small support bot: it finds the best help article, and sends each ticket to a team."""

import re

import driftgate

ARTICLES = {
    "refund-policy": ("refund return money", "You can return any item for a refund within 30 days."),
    "opening-hours": ("open hours weekend", "We answer Monday to Friday, from 9:00 to 17:00."),
    "delivery": ("ship delivery parcel", "Delivery takes 3 to 5 working days, and is free over $50."),
    "password": ("password login locked", "Choose 'Forgot password' on the login page to get a reset link."),
}
TEAMS = {
    "billing": "charged invoice refund card payment",
    "shipping": "parcel delivery courier address tracking",
    "account": "password login email locked profile",
}


def _hits(keywords: str, text: str) -> int:
    return sum(word.startswith(tuple(keywords.split())) for word in re.findall(r"\w+", text.lower()))


def answer(question: str) -> driftgate.Answer:
    name, (keywords, text) = max(ARTICLES.items(), key=lambda article: _hits(article[1][0], question))
    if not _hits(keywords, question):
        return driftgate.Answer("I will pass this on to a colleague.", context=[])
    return driftgate.Answer(text, context=[name])


def route(ticket: str) -> dict[str, float]:
    weights = {team: 12 ** _hits(keywords, ticket) for team, keywords in TEAMS.items()}
    return {team: weight / sum(weights.values()) for team, weight in weights.items()}
