import stat
import subprocess

import pytest

from tests.support.site import Site, provider_settings


@pytest.mark.quick_heartbeat
def test_a_backup_taken_while_a_reply_streams_restores_to_a_working_site(tmp_path, gateway):
    backup = tmp_path / "backups" / "monday"
    with Site(tmp_path / "live", **provider_settings(gateway)) as live, live.connect() as tab:
        kept = tab.ask("/say Remember me")["chat"]
        running = tab.send("/count 4000 /pace 20")
        tab.until("delta")
        live.manage("backup", backup)
        assert "is not empty" in live.manage("backup", backup, check=False).stderr
    assert sorted(path.name for path in backup.iterdir()) == ["chatsite.sqlite3", "secret_key"]
    assert stat.S_IMODE(backup.stat().st_mode) == 0o700

    restored = Site(tmp_path / "restored", CHATSITE_DATA_DIR=backup, **provider_settings(gateway))
    with restored, restored.connect(tab.cookie) as tab:
        assert restored.sql("PRAGMA integrity_check") == [{"integrity_check": "ok"}]
        assert restored.charges(kept) == live.charges(kept)
        assert tab.ask("And now?", kept)["status"] == "complete"
        assert gateway.requests()[-1]["messages"][-2]["content"] == "Remember me"
        assert restored.closed_charge(running)["cause"] == "crash"


def test_a_backup_never_holds_a_key_that_is_not_the_databases(tmp_path, gateway):
    with Site(
        tmp_path, CHATSITE_SECRET_KEY="from-the-environment-" * 3, **provider_settings(gateway)
    ) as site:
        site.settings["CHATSITE_SECRET_KEY"] = None
        assert "CHATSITE_SECRET_KEY" in site.manage("backup", "copy").stdout
    assert [path.name for path in (tmp_path / "copy").iterdir()] == ["chatsite.sqlite3"]


def test_a_backup_of_no_database_is_refused(tmp_path):
    result = Site(tmp_path).manage("backup", "copy", check=False)
    assert result.returncode and "There is no database" in result.stderr
    assert not (tmp_path / "copy").exists()


def test_a_postgresql_dump_and_the_key_restore_to_a_working_site(tmp_path, gateway, postgres):
    dump, old, new = tmp_path / "chatsite.dump", postgres.new_database(), postgres.new_database()
    with Site(tmp_path, DATABASE_URL=old, **provider_settings(gateway)) as site, site.connect() as tab:
        chat = tab.ask("/say Remember me")["chat"]
        subprocess.run([postgres.server.with_name("pg_dump"), "-Fc", "-f", dump, old], check=True)
    before = site.charges()
    subprocess.run([postgres.server.with_name("pg_restore"), "-d", new, dump], check=True)

    site.settings["DATABASE_URL"] = new
    with site, site.connect(tab.cookie) as tab:
        assert site.charges() == before
        assert tab.ask("And now?", chat)["status"] == "complete"
        assert gateway.requests()[-1]["messages"][-2]["content"] == "Remember me"
