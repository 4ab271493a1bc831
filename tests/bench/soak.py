"""Holds the ledger against the demo gateway's bill after a rough day: `uv run python -m tests.bench.soak`.

Visitors stop, close tabs, lose their connection and send twice, the provider fails in every way it can,
and the server is killed. Each message asks for an output cap of its own, which ties a call on the bill to
its charge even when no id arrived.
"""

import argparse
import contextlib
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from websockets.exceptions import WebSocketException

from chatsite.money import exact, parse_amount
from tests.gateway.harness import run_gateway, wait_until
from tests.support.services import Postgres
from tests.support.site import PATIENCE, Site, new_id, provider_settings

VISITORS = 16
SMALLEST_CAP = 40
ACTIONS = {"read": 8, "stop": 4, "close": 2, "drop": 1, "repeat": 2, "stop at once": 1, "close at once": 1}
FAULTS = ["cut", "end", "done", "error", "credit 4", "garbage", "nousage", "html", "401", "429", "500", "502"]
STREAMING = "SELECT id FROM ledger_charge WHERE status = 'streaming'"


@dataclass
class Message:
    text: str
    cap: int
    action: str
    follows_on: bool


def plan(replies, seed):
    chance = random.Random(seed)
    caps = chance.sample(range(SMALLEST_CAP, SMALLEST_CAP + replies), replies)
    return [_message(chance, cap) for cap in caps]


def _message(chance, cap):
    (action,) = chance.choices(list(ACTIONS), list(ACTIONS.values()))
    words = [chance.choice(["word ", "你好", "x=1; "]) * chance.randint(1, 60)]
    words.append(chance.choice(["", "", "/chinese", "/code", "/think 20"]))
    if chance.random() < 0.1:
        # Fast enough to reach the cap while a cancel is on its way.
        words.append(f"/tokens {cap + 10} /pace 20000")
    else:
        words.append(f"/tokens {chance.randint(5, 120)} /pace {chance.choice([0, 300, 1000])}")
    if chance.random() < 0.15:
        words.append(f"/fault {chance.choice(FAULTS)}")
    if "at once" in action and chance.random() < 0.5:
        words.append("/stall 0.3")
    return Message(" ".join(words), cap, action, chance.random() < 0.5)


class Visitor:
    def __init__(self, site, is_up):
        self.site, self.is_up = site, is_up
        self.cookie = self.chat = None

    def send(self, message):
        chat = self.chat if message.follows_on and self.chat else new_id()
        frame = {"type": "send", "chat": chat, "id": new_id(), "text": message.text}
        frame["max_tokens"] = message.cap
        self.chat, action = None, message.action
        for _attempt in range(10):
            assert self.is_up.wait(PATIENCE)
            with contextlib.suppress(OSError, WebSocketException), self.site.connect(self.cookie) as tab:
                self.cookie = tab.cookie
                tab.write(**frame)
                return self._act(tab, action, frame)
            # A page that lost the server sends its message again.
            action = "close at once"
        raise AssertionError(f"the server stays unreachable:\n{self.site.log()[-2000:]}")

    def _act(self, tab, action, frame):
        has_ended = action in ("stop", "close", "drop") and tab.until("delta", "end")["type"] == "end"
        if action == "repeat":
            tab.write(**frame)
            with self.site.connect(self.cookie) as other:
                other.write(**frame)
                tab.until("end")
        elif action == "drop":
            tab.drop()
        elif action == "close at once":
            tab.write(type="ping")
            tab.until("pong", "error")
        elif action != "close" and not has_ended:
            if action != "read":
                tab.write(type="stop", chat=frame["chat"])
            tab.until("end")
            self.chat = frame["chat"]


def soak(folder, dialect, *, replies, kills, seed, **settings):
    """Returns what happened. Fails an assertion if the ledger and the bill disagree."""
    with run_gateway(dialect, hide_prices=True) as gateway:
        if dialect == "genmux":
            gateway.configure(settle_delay=0.5)
            settings["CHATSITE_UNIT_RATE"] = "0.001"
        settings |= provider_settings(gateway, dialect, priced=False)
        settings |= {"CHATSITE_MAX_OUTPUT_TOKENS": SMALLEST_CAP + replies, "CHATSITE_GRACE_SECONDS": 1}
        with Site(folder, CHATSITE_DAILY_BUDGET="100000", **settings) as site:
            last_restart = _play(site, plan(replies, seed), kills)
            wait_until(lambda: not site.sql(STREAMING), PATIENCE)
            swept_after = time.monotonic() - last_restart
            calls = gateway.wait_until_idle()
            gateway.configure(settle_delay=0)
            site.manage("reconcile")
            assert "Traceback" not in site.log(), site.log()
            return _check(site, dialect, calls) | {
                "seconds from the last restart to rest": round(swept_after)
            }


def _play(site, messages, kills):
    is_up, waiting = threading.Event(), messages[::-1]
    is_up.set()

    def visit():
        visitor = Visitor(site, is_up)
        with contextlib.suppress(IndexError):
            while True:
                visitor.send(waiting.pop())

    with ThreadPoolExecutor(VISITORS) as pool:
        visits = [pool.submit(visit) for _ in range(VISITORS)]
        for kill in range(kills, 0, -1):
            left = len(messages) * kill // (kills + 1)
            wait_until(lambda left=left: len(waiting) <= left or all(each.done() for each in visits), 3600)
            is_up.clear()
            site.kill()
            site.start()
            is_up.set()
        restarted_at = time.monotonic()
    for each in visits:
        each.result()
    return restarted_at


def _check(site, dialect, calls):
    rows = site.charges()
    charges = {charge["output_cap"]: charge for charge in rows}
    assert len(charges) == len(rows), "a message has two charges"
    assert len({call["cap"] for call in calls}) == len(calls), "a message went upstream twice"
    assert {call["cap"] for call in calls} <= charges.keys(), "a billed call has no charge"
    pairs = [(call, parse_amount(call["cost_usd"]), charges[call["cap"]]) for call in calls]
    for call, bill, charge in pairs:
        assert charge["generation_id"] in ("", call["id"]), (call, charge)
        assert bill <= charge["hold"], (call, charge)
        if dialect == "genmux" and charge["generation_id"]:
            assert (charge["cost"], charge["basis"]) == (bill, "settled"), (call, charge)
        elif charge["ceiling"] is None:
            assert (charge["cost"], charge["basis"]) == (bill, "reported"), (call, charge)
        else:
            assert bill <= charge["ceiling"], (call, charge)
    without_id = {call["id"] for call, _, charge in pairs if not charge["generation_id"]}
    if dialect == "genmux":
        assert {row["generation_id"] for row in site.sql("SELECT * FROM ledger_discrepancy")} == without_id
    _check_sums(site, rows)
    return {
        "charges": len(rows),
        "billed calls": len(calls),
        "billed calls whose id never arrived": len(without_id),
        "closed by a crash sweep": sum(charge["cause"] == "crash" for charge in rows),
        "endings": dict(Counter(charge["status"] for charge in rows)),
        "bases": dict(Counter(charge["basis"] for charge in rows)),
        "bill": exact(sum(bill for _, bill, _ in pairs)),
        "ledger": exact(sum(charge["cost"] or 0 for charge in rows)),
        "counted by budgets": exact(sum(charge["counted"] for charge in rows)),
    }


def _check_sums(site, charges):
    sums = Counter()
    for row in site.sql("SELECT * FROM ledger_spend"):
        sums[row["payer"].partition(":")[0]] += row["counted"]
        assert not row["held"], row
    total = sum(charge["counted"] for charge in charges)
    assert sums == dict.fromkeys(("site", "visitor", "address", "session"), total)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replies", type=int, default=2000)
    parser.add_argument("--kills", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--postgresql", action="store_true")
    options = vars(parser.parse_args())
    with Postgres() if options.pop("postgresql") else contextlib.nullcontext() as postgres:
        for dialect in ("genmux", "xark"):
            database = {"DATABASE_URL": postgres.new_database()} if postgres else {}
            with tempfile.TemporaryDirectory() as folder:
                found = soak(folder, dialect, **options, **database)
            print(dialect, *(f"  {name}: {value}" for name, value in found.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main()
