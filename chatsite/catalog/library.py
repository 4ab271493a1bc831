"""Looks prices up in genai-prices. It runs as a child process, since loading it takes about 100 MB."""

import asyncio
import json
import sys
from datetime import UTC, datetime
from decimal import Decimal

from chatsite.upstream.listing import ListedModel

_FIELDS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "reasoning": "output_reasoning_mtok",
    "request": "requests_kcount",
}


async def library_prices(provider_id: str, model_names: list[str]) -> list[ListedModel]:
    """Today's prices of those models that the library knows at this provider."""
    command = (sys.executable, "-m", __name__, provider_id, json.dumps(model_names))
    child = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    output, _ = await child.communicate()
    return [
        ListedModel(name, name, None, **{field: Decimal(amount) for field, amount in prices.items()})
        for name, prices in json.loads(output).items()
    ]


def _look_up(provider_id: str, model_name: str) -> dict[str, str]:
    from genai_prices import Usage, calc_price

    try:
        found = calc_price(
            Usage(), model_name, provider_id=provider_id, genai_request_timestamp=datetime.now(UTC)
        )
    except LookupError:
        return {}
    stored = vars(found.model_price)
    # A tiered price starts at its base.
    prices = {
        ours: getattr(stored.get(theirs), "base", stored.get(theirs)) for ours, theirs in _FIELDS.items()
    }
    if prices["request"]:
        prices["request"] /= 1000
    return {field: str(amount) for field, amount in prices.items() if amount is not None}


if __name__ == "__main__":
    print(json.dumps({name: _look_up(sys.argv[1], name) for name in json.loads(sys.argv[2])}))
