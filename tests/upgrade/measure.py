"""Times the upgrade of a large database, then kills another halfway and checks that it ends the same.

python -m tests.upgrade.measure sqlite|postgresql [CHARGES]
"""

import contextlib
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from itertools import pairwise

from tests.support.services import Postgres
from tests.upgrade.releases import DatedSite, read_dump, read_recording

RELEASE = "0.1.0"
TURNS_PER_CHAT = 5
SENTENCE = "A river begins as rain on a hillside, and it ends."
RESULT = """
SELECT c.status, c.provider_id, COUNT(*), SUM(cost) AS cost, SUM(LENGTH(answer)) AS text
FROM ledger_charge c JOIN chat_turn t ON charge_id = c.id
WHERE t.status = c.status AND t.model_name = c.model_name AND t.created_at = c.created_at
GROUP BY 1, 2 ORDER BY 1, 2
"""


def enlarge(site, charges):
    """Copies a finished reply, and for one in ten a stopped one, with 200 characters in and 1,500 out."""

    def copy(table, source, **values):
        (example,) = site.sql(f"SELECT * FROM {table} LIMIT 1")
        columns = ", ".join(f'"{name}"' for name in example)
        chosen = ", ".join(values.get(name, f'o."{name}"') for name in example)
        site.sql(f"INSERT INTO {table} ({columns}) SELECT {chosen} FROM {source}")

    is_postgresql = site.settings["DATABASE_URL"]
    uuid = "gen_random_uuid()" if is_postgresql else "lower(hex(randomblob(16)))"
    numbers = "WITH RECURSIVE s(n) AS (SELECT 100 UNION ALL SELECT n + 1 FROM s WHERE n < 99 + {})"
    site.run_script(f"""
        CREATE TABLE chats AS {numbers.format(charges // TURNS_PER_CHAT)} SELECT n, {uuid} AS chat FROM s;
        CREATE TABLE replies AS SELECT n * {TURNS_PER_CHAT} + column1 AS n, chat
        FROM chats CROSS JOIN (VALUES {", ".join(f"({n})" for n in range(TURNS_PER_CHAT))}) v ORDER BY 1;
    """)
    first = "chats CROSS JOIN (SELECT * FROM {} LIMIT 1) o".format
    copy("ledger_chatsession", first("ledger_chatsession"), id="chat")
    copy("chat_chat", first("chat_chat"), session_id="chat")
    payer = "'session:' || REPLACE(CAST(chat AS text), '-', '')"
    copy("ledger_spend", first("ledger_spend WHERE payer = 'site'"), id="n + 1000", payer=payer)
    like = "replies CROSS JOIN {} o WHERE o.id = CASE n % 10 WHEN 0 THEN 9 ELSE 5 END ORDER BY n".format
    copy("ledger_charge", like("ledger_charge"), id="n", session_id="chat", generation_id=f"'id-' || {uuid}")
    text = {"prompt": f"'{SENTENCE * 4}'", "answer": f"'{SENTENCE * 30}'"}
    copy("chat_turn", like("chat_turn"), id="n", key=uuid, chat_id="chat", charge_id="n", **text)
    site.run_script("DROP TABLE chats; DROP TABLE replies;" + (" ANALYZE;" if is_postgresql else ""))


def gigabytes(folder):
    size = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            size += path.stat().st_size
    return size / 1e9


def watch(site, folder, *arguments, seconds=None):
    """Runs a command until it ends or serves, or kills it after `seconds`. Returns how long it ran."""
    sizes, times = [gigabytes(folder)], [time.monotonic()]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(**site._command(*arguments), **output) as process:

        def sample():
            while process.poll() is None and not (seconds and time.monotonic() - times[0] > seconds):
                sizes.append(gigabytes(folder))
                time.sleep(0.5)
            process.kill()

        threading.Thread(target=sample).start()
        for line in process.stdout:
            times.append(time.monotonic())
            print(f"{times[-1] - times[0]:6.1f} {line}", end="", flush=True)
            if "chatsite is at" in line:
                process.kill()
    times.append(time.monotonic())
    print(
        f"== {arguments[0]}: {times[-1] - times[0]:.0f} s, silent for at most "
        f"{max(later - earlier for earlier, later in pairwise(times)):.1f} s. "
        f"GB before, at most and after: {sizes[0]:.1f}, {max(sizes):.1f}, {gigabytes(folder):.1f}",
        flush=True,
    )
    return times[-1] - times[0]


def main(database, charges=1_000_000):
    with contextlib.ExitStack() as stack:
        postgres = stack.enter_context(Postgres()) if database == "postgresql" else None

        def new_site(url):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            return DatedSite(folder, DATABASE_URL=url, TEST_NOW=read_recording(RELEASE, database)["now"])

        whole = new_site(postgres and postgres.new_database())
        whole.run_script(read_dump(RELEASE, database))
        # With no provider left enabled, `serve` starts the demo gateway and calls nobody else.
        whole.sql("UPDATE catalog_provider SET is_enabled = false")
        whole.sql("UPDATE ledger_charge SET lookup = ''")
        enlarge(whole, int(charges))
        if postgres:
            name = whole.settings["DATABASE_URL"].rpartition("/")[2]
            killed = new_site(postgres.new_database(template=name))
        else:
            shutil.copytree(whole.folder, (killed := new_site(None)).folder, dirs_exist_ok=True)
        seconds = watch(whole, (postgres or whole).folder, "migrate")
        for limit in (seconds / 2, None):
            watch(killed, (postgres or killed).folder, "serve", "--port", killed.port, seconds=limit)
        result = killed.sql(RESULT)
        assert result == whole.sql(RESULT)
        print("The same result:", result)


if __name__ == "__main__":
    main(*sys.argv[1:])
