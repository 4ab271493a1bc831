"""Steps and checks that the tests of many workers and of faults share."""

import json

from prometheus_client.parser import text_string_to_metric_families

from tests.server.wire import fetch

ENDLESS = "/count 4000 /pace 20"
TOKEN = "a-token-for-prometheus"


def start_endless(tab):
    chat = tab.send(ENDLESS)
    tab.until("delta")
    return chat


def watch(tab, chat):
    tab.write(type="watch", chat=chat)
    tab.until("start")
    tab.until("delta")


def assert_counts(text, last=None):
    """The text is 1, 2, 3... with nothing missing or doubled."""
    numbers = [int(word) for word in text.split()]
    assert numbers and numbers == list(range(1, (last or len(numbers)) + 1))


def assert_ledger_is_whole(site, gateway):
    """One closed Charge for each call that the provider saw, and budgets that count exactly those."""
    calls, charges = gateway.wait_until_idle(), site.charges()
    assert all(charge["status"] != "streaming" for charge in charges)
    billed = sorted(charge["generation_id"] for charge in charges if charge["counted"])
    assert billed == sorted(call["id"] for call in calls)
    (spend,) = site.sql("SELECT SUM(counted) AS counted FROM ledger_spend WHERE payer = 'site'")
    assert spend["counted"] == sum(charge["counted"] for charge in charges)


def metrics(site):
    text = fetch(f"{site.url}/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return {(each.name, *sorted(each.labels.values())): each.value for each in samples}


def logged_replies(site, chat):
    lines = [json.loads(line) for line in site.log().splitlines() if line.startswith("{")]
    return [line for line in lines if line["chat"] == chat]
