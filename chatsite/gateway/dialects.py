"""Where the two imitated gateways differ. Amounts are integers of 10^-8 pretend dollars."""

from dataclasses import dataclass
from decimal import Decimal

from chatsite.gateway.errors import ApiError

DOLLAR = 10**8
INPUT_PRICE = 82
OUTPUT_PRICE = 255


def decimal_text(amount: int, unit: int = DOLLAR) -> str:
    return format(Decimal(amount) / unit, "f")


@dataclass(frozen=True)
class Dialect:
    name: str
    protocols: tuple[str, ...]
    cost_unit: int
    balance_step: int
    cancel_lag: float
    out_of_credit_status: int

    def out_of_credit(self) -> ApiError:
        message = "The account does not have enough credit for this request."
        return ApiError(self.out_of_credit_status, "insufficient_credits", message)


XARK = Dialect(
    name="xark",
    protocols=("chat", "responses", "completions"),
    cost_unit=DOLLAR,
    balance_step=200,
    cancel_lag=0.2,
    out_of_credit_status=429,
)
GENMUX = Dialect(
    name="genmux",
    protocols=("chat",),
    cost_unit=DOLLAR // 1000,
    balance_step=1,
    cancel_lag=0,
    out_of_credit_status=402,
)
DIALECTS = {dialect.name: dialect for dialect in (XARK, GENMUX)}
