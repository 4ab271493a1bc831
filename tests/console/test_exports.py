import csv
import gzip
import io
import json
import subprocess
from datetime import timedelta

import httpx
import pytest
from django.core.management import CommandError
from django.utils import timezone

from chatsite.console import exports
from chatsite.console.models import Reading
from chatsite.ledger.models import Charge
from tests.console.ledger import export, export_text, new_charge, new_session
from tests.console.operators import operator_cookies

PUBLIC_COLUMNS = (
    "id,created_at,chat,visitor,provider,model,status,input_tokens,output_tokens,cost_usd,ceiling_usd,basis,"
    "provider_cost,provider_unit,pretend,"
)


def test_an_empty_ledger_exports_its_header(db):
    assert export_text().startswith(PUBLIC_COLUMNS)
    assert export() == export("--by", "day") == []


def test_amounts_have_every_digit_and_unknown_values_are_empty(db):
    new_charge(cost="0.0000000001", pretend=True)
    new_charge(cost="123456.0123456789")
    new_charge(cost=None, basis="unknown", ceiling=5, input_tokens=None)
    new_charge(cost=None, provider_cost=1_980_000_000, provider_unit="credits")
    columns = ("cost_usd", "ceiling_usd", "provider_cost", "provider_unit", "input_tokens", "pretend")
    assert [[row[column] for column in columns] for row in export()] == [
        ["0.0000000001", "", "", "", "100", "true"],
        ["123456.0123456789", "", "", "", "100", "false"],
        ["", "0.0000000005", "", "", "", "false"],
        ["", "", "0.198", "credits", "100", "false"],
    ]
    lines = [json.loads(line) for line in export_text("--format", "JSONL").splitlines()]
    assert [line["cost_usd"] for line in lines] == ["0.0000000001", "123456.0123456789", None, None]

    columns = ("replies", "cost_usd", "unknown_replies", "provider_cost", "pretend")
    assert [[row[column] for column in columns] for row in export("--by", "day")] == [
        ["2", "123456.0123456789", "1", "", "false"],
        ["1", "", "0", "0.198", "false"],
        ["1", "0.0000000001", "0", "", "true"],
    ]


def test_a_group_with_no_known_cost_is_empty_and_not_zero(db):
    new_charge(cost=None, basis="unknown")
    assert [row["cost_usd"] for row in export("--by", "session")] == [""]


@pytest.mark.parametrize("grouping", exports.GROUPINGS)
def test_the_size_of_a_piece_changes_nothing(mixed, monkeypatch, grouping):
    # Ties must not be split, lost or repeated.
    tied = Charge.objects.order_by("pk").values("pk")[100:160]
    Charge.objects.filter(pk__in=tied).update(created_at=timezone.now() - timedelta(50), is_rolled_up=False)
    monkeypatch.setattr(exports, "PIECE", 10_000)
    at_once = export("--by", grouping)
    monkeypatch.setattr(exports, "PIECE", 23)
    assert export("--by", grouping) == at_once
    assert sum(int(row.get("replies", 1)) for row in at_once) == 900


def test_charges_come_oldest_first(seeded):
    expected = Charge.objects.order_by("created_at", "pk").values_list("pk", flat=True)
    assert [int(row["id"]) for row in export()] == list(expected)


@pytest.mark.parametrize(
    "text", ["a, b", 'say "hi"', "two\nlines", "carriage\rreturn", "你好 🌍", "1 + 1 = 2"]
)
def test_a_title_is_one_cell(db, text):
    new_charge(new_session(title=text))
    assert [row["title"] for row in export("--by", "session", "--titles")] == [text]
    assert Reading.objects.get().part == "export"
    assert [row["title"] for row in export("--by", "session")] == [""]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "  =1", "\n=1", "＝1"])
def test_text_that_a_spreadsheet_would_run_stays_text(db, text):
    new_charge(new_session(title=text), model_name=text, provider_name=text, generation_id=text)
    (charge,), (session,) = export(), export("--by", "session", "--titles")
    assert {charge["model"], charge["provider"], charge["generation_id"], session["title"]} == {"'" + text}
    assert json.loads(export_text("--format", "jsonl"))["model"] == text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--from", "soon"], "“soon” is not a date"),
        (["--from", "2026-05-02", "--to", "2026-05-01"], "after its end"),
        (["--range", "7d", "--to", "2026-05-01"], "not both"),
        (["--by", "colour"], "Choose from: charge, session"),
        (["--model", "bog"], "Choose from: big"),
        (["--visitor", "nobody"], "no visitor “nobody”"),
        (["--titles"], "needs --by session"),
    ],
)
def test_a_bad_option_is_named(db, arguments, message):
    new_charge()
    with pytest.raises(CommandError, match=message):
        export(*arguments)


def test_the_admins_download_is_the_commands_output(new_site):
    site = new_site()
    site.manage("seed_demo", "--replies", "1,200")
    expected = site.manage("export_costs").stdout.splitlines()
    with httpx.Client(cookies=operator_cookies(site), trust_env=False, timeout=60) as client:
        with client.stream("GET", f"{site.url}/admin/export/download/") as response:
            body = b"".join(response.iter_raw())
        assert response.headers["Content-Disposition"] == 'attachment; filename="chatsite-charges.csv"'
        assert gzip.decompress(body).decode("utf-8-sig").splitlines() == expected
        filtered = client.get(f"{site.url}/admin/export/download/?by=session&ending=failed")
    sessions = list(csv.DictReader(io.StringIO(filtered.content.decode("utf-8-sig"))))
    assert sum(int(row["replies"]) for row in sessions) == sum(",failed," in line for line in expected) > 0
    assert all(row["title"] for row in sessions)

    with subprocess.Popen(
        **site._command("export_costs"), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as head:
        head.stdout.readline()
        head.stdout.close()
        assert head.stderr.read() == b""
    assert "Traceback" not in site.log()
