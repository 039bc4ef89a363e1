"""What a call costs: by the contract's `price`, or by the list that comes with genai-prices. Nothing is fetched."""

import contextlib
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING

from driftgate.contracts.models import ModelSettings

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# Where the price list has another name for a service.
_LISTED_AS = {"gemini": "google", "vertexai": "google", "vertexaianthropic": "google", "bedrock": "aws"}


class Prices:
    def __init__(self, settings: ModelSettings, url: str) -> None:
        self._own = settings.price
        self._listed = None if settings.price or settings.service == "ollama" else _look_up(settings, url)

    def cost(self, tokens: Mapping[str, int]) -> float | None:
        """In US dollars. The counts have genai-prices' names."""
        if "input_tokens" not in tokens or "output_tokens" not in tokens:
            return None
        if own := self._own:
            # In decimal, so that 0.1 + 0.2 costs 0.3.
            read, written = Decimal(str(own.input)), Decimal(str(own.output))
            return float((read * tokens["input_tokens"] + written * tokens["output_tokens"]) / 1_000_000)
        if self._listed is None:
            return None
        from genai_prices import Usage

        # Some prices change with the date or the hour.
        price = self._listed.get_prices(datetime.now(UTC))
        if price.input_mtok is None or price.output_mtok is None:
            return None
        try:
            return float(price.calc_price(Usage(**tokens))["total_price"])
        except ValueError:
            # The counts contradict each other.
            return None


def _look_up(settings: ModelSettings, url: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    prices = get_snapshot()
    name = settings.served_name.removeprefix("models/")
    with contextlib.suppress(LookupError):
        try:
            seller = prices.find_provider(None, None, url)
        except LookupError:
            # An address that the list does not know is taken for a gateway to the provider.
            seller = prices.find_provider(None, _LISTED_AS.get(settings.service, settings.service), None)
        return prices.find_provider_model(name, seller, None, None)[1]
    return None
