"""Holds the ledger against the demo gateway's bill after a rough day: `uv run python -m tests.bench.soak`.

Guests stop, close tabs, lose their connection and send twice, the provider fails in every way it can,
and the server is killed. Late in the day the operator sets a site cap, which the last guests run into.
Each message asks for an output cap of its own, which ties a call on the bill to its charge even when no id
arrived.
"""

import argparse
import contextlib
import ipaddress
import itertools
import random
import secrets
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

from websockets.exceptions import WebSocketException

from chatsite.money import exact, parse_amount
from tests.gateway.harness import run_gateway, wait_until
from tests.support.services import Postgres, free_port
from tests.support.site import PATIENCE, Site, new_id, provider_settings

# The gateway's dialect, the site's profile, and the seconds that the bill runs on after a disconnect.
CASES = {"genmux": ("genmux", "genmux", 0), "xark": ("xark", "xark", 0.2), "never": ("xark", "generic", 300)}
# How many guests are there at once, and the smallest output cap.
WORKLOADS = {"rough": (16, 40), "lifelike": (100, 600)}
# Fewer than a guest may send in a minute, even if each is sent twice.
MESSAGES_PER_GUEST = 9
# The shares of the day at which the site's cap is set, and at which it should be reached.
CAP_SET_AT, CAP_REACHED_AT = 0.75, 0.85
ACTIONS = {"read": 8, "stop": 4, "close": 2, "drop": 1, "repeat": 2, "stop at once": 1, "close at once": 1}
FAULTS = ["cut", "end", "done", "error", "credit 4", "garbage", "nousage", "html", "401", "429", "500", "502"]
STREAMING = "SELECT id FROM ledger_charge WHERE status = 'streaming'"


@dataclass
class Message:
    text: str
    cap: int
    action: str
    follows_on: bool
    reads_for: float = 0
    """Seconds from the first text to the action."""


def plan(replies, seed, workload):
    chance, smallest_cap = random.Random(seed), WORKLOADS[workload][1]
    caps = chance.sample(range(smallest_cap, smallest_cap + replies), replies)
    return [(_rough_message if workload == "rough" else _lifelike_message)(chance, cap) for cap in caps]


def _rough_message(chance, cap):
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


def _lifelike_message(chance, cap):
    """Hundreds of tokens at a real model's pace. The guest's patience is unrelated to the reply's length."""
    (action,) = chance.choices(list(ACTIONS), list(ACTIONS.values()))
    words = ["word " * chance.randint(5, 60), chance.choice(["", "", "/chinese", "/code", "/think 20"])]
    words.append(f"/tokens {round(chance.lognormvariate(5.7, 0.6))} /pace {chance.randint(30, 100)}")
    words.append(f"/pause {chance.uniform(0.2, 1):.2f}")
    if chance.random() < 0.03:
        words.append(f"/fault {chance.choice(FAULTS)}")
    return Message(" ".join(words), cap, action, chance.random() < 0.5, chance.uniform(0, 6))


class Guest:
    _numbers = itertools.count(1)

    def __init__(self, site, is_up, refusals):
        self.site, self.is_up, self.refusals = site, is_up, refusals
        self.cookie, self.chat = f"chatsite_visitor={secrets.token_urlsafe()}", None
        self.headers = {"X-Forwarded-For": str(ipaddress.ip_address("198.18.0.0") + next(self._numbers))}

    def send(self, message):
        chat = self.chat if message.follows_on and self.chat else new_id()
        frame = {"type": "send", "chat": chat, "id": new_id(), "text": message.text}
        frame["max_tokens"] = message.cap
        self.chat, action = None, message.action
        for _attempt in range(10):
            assert self.is_up.wait(PATIENCE)
            with contextlib.suppress(OSError, WebSocketException), self._connect() as tab:
                tab.write(**frame)
                self._act(tab, action, frame, message.reads_for)
                self.refusals += [each for each in tab.frames if each["type"] == "error"][:1]
                return
            # A page that lost the server sends its message again.
            action = "close at once"
        raise AssertionError(f"the server stays unreachable:\n{self.site.log()[-2000:]}")

    def _connect(self):
        return self.site.connect(self.cookie, headers=self.headers)

    def _act(self, tab, action, frame, reads_for):
        has_ended = action in ("stop", "close", "drop") and self._read(tab, reads_for)
        if action == "repeat":
            tab.write(**frame)
            with self._connect() as other:
                other.write(**frame)
                tab.until("end", "error")
        elif action == "drop":
            tab.drop()
        elif action == "close at once":
            tab.write(type="ping")
            tab.until("pong", "error")
        elif action != "close" and not has_ended:
            if action != "read":
                tab.write(type="stop", chat=frame["chat"])
            if tab.until("end", "error")["type"] == "end":
                self.chat = frame["chat"]

    def _read(self, tab, seconds):
        """Returns whether the reply ended meanwhile."""
        until = None
        while tab.until("delta", "end", "error")["type"] == "delta":
            until = until or time.monotonic() + seconds
            if time.monotonic() >= until:
                return False
        return True


def soak(folder, case, *, replies, kills, seed, lag=None, workload="rough", **settings):
    """Returns what happened. Fails an assertion if the ledger and the bill disagree, or a cap is passed."""
    (dialect, profile, usual_lag), (at_once, smallest_cap) = CASES[case], WORKLOADS[workload]
    with run_gateway(dialect, hide_prices=True, cancel_lag=usual_lag if lag is None else lag) as gateway:
        if dialect == "genmux":
            gateway.configure(settle_delay=0.5)
            settings["CHATSITE_UNIT_RATE"] = "0.001"
        settings |= provider_settings(gateway, profile, priced=False)
        settings |= {"CHATSITE_MAX_OUTPUT_TOKENS": smallest_cap + replies, "CHATSITE_GRACE_SECONDS": 1}
        settings |= {"CHATSITE_ACCESS": "guests", "CHATSITE_TRUSTED_PROXIES": "127.0.0.1"}
        settings["CHATSITE_PUBLIC_URL"] = f"http://127.0.0.1:{(port := free_port())}"
        with Site(folder, port=port, CHATSITE_DAILY_BUDGET="100000", **settings) as site:
            refusals = _play(site, plan(replies, seed, workload), kills, at_once)
            wait_until(lambda: not site.sql(STREAMING), PATIENCE)
            calls = gateway.wait_until_idle(2 * PATIENCE)
            gateway.configure(settle_delay=0)
            site.manage("reconcile")
            assert "Traceback" not in site.log(), site.log()
            return _check(site, dialect, calls) | {
                "refused by the site's cap": sum("the site's daily" in each["message"] for each in refusals),
                "refusals": dict(Counter(each["code"] for each in refusals)),
            }


def _play(site, messages, kills, at_once):
    is_up, waiting, refusals = threading.Event(), messages[::-1], []
    is_up.set()

    def visit():
        with contextlib.suppress(IndexError):
            while True:
                guest = Guest(site, is_up, refusals)
                for _ in range(MESSAGES_PER_GUEST):
                    guest.send(waiting.pop())

    with ThreadPoolExecutor(at_once) as pool:
        visits = [pool.submit(visit) for _ in range(at_once)]
        for step in range(1, kills + 2):
            left = len(messages) * (1 - CAP_SET_AT * step / (kills + 1))
            wait_until(lambda left=left: len(waiting) <= left or all(each.done() for each in visits), 3600)
            is_up.clear()
            if step <= kills:
                site.kill()
                site.start()
            else:
                _set_cap(site)
            is_up.set()
    for each in visits:
        each.result()
    return refusals


def _set_cap(site):
    """From what the day has used so far, so that every case and workload reaches it."""
    wait_until(lambda: not site.sql(STREAMING), 2 * PATIENCE)
    (spend,) = site.sql("SELECT counted FROM ledger_spend WHERE payer = 'site'")
    amount = round(spend["counted"] * CAP_REACHED_AT / CAP_SET_AT)
    site.shell(f"Budget.objects.create(scope='site', amount={amount})")


def _pair(calls, charges):
    """By id, else by output cap. Budgets lower caps, so that two can be alike: then the nearer in time."""
    by_id = {charge["generation_id"]: charge for charge in charges if charge["generation_id"]}
    nameless = [charge for charge in charges if not charge["generation_id"]]
    for call in calls:
        if not (charge := by_id.pop(call["id"], None)):
            alike = [each for each in nameless if each["output_cap"] == call["cap"]]
            assert alike, f"a billed call has no charge, or a message went upstream twice: {call}"
            nameless.remove(charge := min(alike, key=lambda each: abs(_began(each) - call["started_at"])))
        assert charge["output_cap"] == call["cap"], (call, charge)
        yield call, parse_amount(call["cost_usd"]), charge
    assert not by_id, "a charge names a call that is not on the bill"


def _began(charge):
    moment = datetime.fromisoformat(str(charge["created_at"]))
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _check(site, dialect, calls):
    rows = site.charges()
    assert len(site.sql("SELECT id FROM chat_turn")) == len(rows), "a message has two charges"
    pairs = list(_pair(calls, rows))
    for call, bill, charge in pairs:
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
    site_cap = _check_caps(site, pairs)
    billed, ledger = sum(bill for _, bill, _ in pairs), sum(charge["cost"] or 0 for charge in rows)
    return {
        "charges": len(rows),
        "billed calls": len(calls),
        "billed calls whose id never arrived": len(without_id),
        "closed by a crash sweep": sum(charge["cause"] == "crash" for charge in rows),
        "endings": dict(Counter(charge["status"] for charge in rows)),
        "bases": dict(Counter(charge["basis"] for charge in rows)),
        "bill": exact(billed),
        "site's cap": exact(site_cap),
        "ledger / bill": round(ledger / billed, 3),
        "allowances / bill": round(sum(charge["likely"] for charge in rows) / billed, 3),
        "caps / bill": round(sum(charge["counted"] for charge in rows) / billed, 3),
    }


def _check_caps(site, pairs):
    (budget,) = site.sql("SELECT amount FROM ledger_budget")
    by_address = Counter()
    for _, bill, charge in pairs:
        by_address[charge["address"]] += bill
    assert by_address.total() <= budget["amount"], "the site's cap is overspent"
    assert max(by_address.values()) <= parse_amount("0.50"), "an address's cap is overspent"
    return budget["amount"]


def _check_sums(site, charges):
    spend = site.sql("SELECT * FROM ledger_spend")
    assert not [row for row in spend if row["held"] or row["likely_held"]]
    for figure in ("counted", "likely"):
        sums = Counter()
        for row in spend:
            sums[row["payer"].partition(":")[0]] += row[figure]
        total = sum(charge[figure] for charge in charges)
        assert sums == dict.fromkeys(("site", "visitor", "address", "session"), total)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=CASES, action="append", help="all of them, if none is named")
    parser.add_argument("--lag", type=float, help="the gateway's, in seconds; the profile stays as it is")
    parser.add_argument("--workload", choices=WORKLOADS, default="rough")
    parser.add_argument("--replies", type=int, default=2000)
    parser.add_argument("--kills", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--postgresql", action="store_true")
    options = vars(parser.parse_args())
    with Postgres() if options.pop("postgresql") else contextlib.nullcontext() as postgres:
        for case in options.pop("case") or CASES:
            database = {"DATABASE_URL": postgres.new_database()} if postgres else {}
            with tempfile.TemporaryDirectory() as folder:
                found = soak(folder, case, **options, **database)
            print(case, *(f"  {name}: {value}" for name, value in found.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main()
