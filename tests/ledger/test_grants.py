"""Applications' roles on PostgreSQL: new ones, and those that had rights before an upgrade."""

import re
import secrets
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from alembic import command
from sqlalchemy import NullPool, create_engine, exc, text

from sendledger import Attachment, SendLedgerError
from sendledger.ledger.db import schema
from sendledger.ledger.db.database import Database
from sendledger.ledger.db.dialects import parse_url
from sendledger.testing import TestLedger
from tests.support.messages import email

TO_ENQUEUE = """
GRANT SELECT ON sendledger_ledger, sendledger_providers TO {role};
GRANT SELECT, INSERT ON sendledger_messages TO {role};
GRANT INSERT (seq, address) ON sendledger_recipients TO {role};
GRANT INSERT ON sendledger_contents TO {role};
"""
# The least with which schema 0009's code could enqueue.
BY_COLUMN = """
GRANT SELECT (id) ON sendledger_ledger TO {role};
GRANT SELECT (id, seq, fingerprint, state), INSERT (
    id, key, fingerprint, recipient, recipient_count, subject, size, origin, run_id, sealed_with,
    channel, lane, provider, on_unknown, max_attempts, created_at, expires_at, state, reason,
    detail, due_at, finished_at
) ON sendledger_messages TO {role};
GRANT INSERT (seq, address) ON sendledger_recipients TO {role};
GRANT INSERT (seq, sealed, data) ON sendledger_contents TO {role};
"""
TO_CANCEL = """
GRANT UPDATE ON sendledger_messages TO {role};
GRANT SELECT ON sendledger_runs, sendledger_recipients, sendledger_suppressions TO {role};
GRANT SELECT, DELETE ON sendledger_contents TO {role};
GRANT SELECT, INSERT ON sendledger_actions TO {role};
"""
TO_DO_ALL = "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {role};"
USAGE = """
GRANT USAGE ON SCHEMA {schema} TO {role};
GRANT USAGE ON ALL SEQUENCES IN SCHEMA {schema} TO {role};
"""


@pytest.fixture(params=[None, "mail"])
def upgraded(request, postgres_url, monkeypatch):
    """Grants the rights and upgrades. Gives the ledger, and a connection under that role."""
    name, role, migrate = request.param, f'"Shop %:{secrets.token_hex(4)}"', command.upgrade
    names = {"schema": name or "public", "role": role}
    with monkeypatch.context() as patch, closing(Database(postgres_url, schema_name=name)) as old:
        patch.setattr(command, "upgrade", lambda config, _: migrate(config, "0009"))
        with old.maintain(60) as tx:
            schema.upgrade(tx, name)
    with (
        TestLedger(database=postgres_url, database_schema=name) as mail,
        create_engine(parse_url(postgres_url), poolclass=NullPool).connect() as shop,
    ):

        def run(script):
            shop.exec_driver_sql(script.format(**names).replace("%", "%%"))
            shop.commit()

        def upgrade(grants):
            run("SET search_path = {schema};" + grants + USAGE)
            mail._database.open()
            run("SET ROLE {role}")
            return mail, shop

        run("CREATE ROLE {role}")
        yield upgrade
        shop.rollback()
        run("RESET ROLE; DROP OWNED BY {role}; DROP ROLE {role}")


def test_a_role_that_could_only_enqueue_still_can_and_reads_nothing_new(upgraded):
    mail, shop = upgraded(TO_ENQUEUE)
    mail.enqueue(email(), key="one", within=shop, tags=["welcome"])
    assert mail.status("one", within=shop).tags == ["welcome"]
    attached = email(2, attachments=[Attachment("a.pdf", bytes(2000))])
    mail.enqueue_many({"one": email(), "two": attached}, within=shop)
    shop.commit()
    mail.drain()
    assert len(mail.sent) == 2
    for table in ("files", "new_labels", "upload_chunks", "sessions"):
        with pytest.raises(exc.ProgrammingError, match="permission denied"):
            shop.execute(text(f"SELECT * FROM sendledger_{table}"))
        shop.rollback()


def test_a_role_with_rights_on_some_columns_still_enqueues_and_reads_no_address(upgraded):
    mail, shop = upgraded(BY_COLUMN)
    assert [mail.enqueue(email(), key="one", within=shop).created for _ in "ab"] == [True, False]
    with pytest.raises(exc.ProgrammingError, match="permission denied"):
        shop.execute(text("SELECT recipient FROM sendledger_messages"))


def test_the_old_index_of_ids_stays_for_old_applications_until_it_is_dropped(upgraded):
    mail, shop = upgraded(TO_ENQUEUE)
    mail.enqueue(email(), key="one")
    as_before = "INSERT INTO sendledger_messages SELECT * FROM sendledger_messages WHERE false"
    shop.exec_driver_sql(f"{as_before} ON CONFLICT (id) DO NOTHING")
    page = (Path(__file__).parents[2] / "docs/how-to/upgrade.md").read_text("utf-8")
    [drop] = re.findall(r"^ALTER TABLE [^;]+;", page, re.MULTILINE)
    shop.exec_driver_sql(f"RESET ROLE; {drop}")
    shop.commit()
    assert [mail.enqueue(email(), key=key).created for key in ("one", "two")] == [False, True]


def test_the_rights_that_the_manual_names_are_enough_to_cancel_and_reschedule(upgraded):
    mail, shop = upgraded(TO_ENQUEUE)
    page = (Path(__file__).parents[2] / "docs/how-to/status-and-cancel.md").read_text("utf-8")
    role = shop.scalar(text("SELECT quote_ident(current_user)")).replace("%", "%%")
    grants = "".join(re.findall(r"^GRANT [^;]+;", page, re.MULTILINE)).replace("shop", role)
    shop.exec_driver_sql(f"RESET ROLE; {grants} SET ROLE {role}")
    mail.enqueue(email(), key="one", sealed=True, within=shop)
    mail.reschedule("one", send_at=datetime.now(UTC), within=shop)
    assert mail.cancel("one", within=shop).state == "cancelled"


def test_the_rights_that_the_manual_names_are_enough_for_a_new_role_to_enqueue(postgres_url):
    page = (Path(__file__).parents[2] / "docs/how-to/deploy.md").read_text("utf-8")
    role, url = f"shop_{secrets.token_hex(4)}", parse_url(postgres_url)
    grants = "".join(re.findall(r"^GRANT [^;]+;", page, re.MULTILINE)).replace("shop", role)
    as_shop = url.update_query_dict({"options": f"-c role={role}"}).render_as_string(False)
    attached = email(attachments=[Attachment("a.pdf", bytes(2000))])
    with (
        TestLedger(database=postgres_url) as mail,
        create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect() as owner,
    ):
        mail._database.open()
        owner.exec_driver_sql(f"CREATE ROLE {role}; {grants}")
        try:
            with TestLedger(database=as_shop) as shop:
                made = [shop.enqueue(attached, key=key, tags=["new"]).created for key in "aab"]
                assert made == [True, False, True]
                assert shop.status("a").state == "queued"
                with pytest.raises(SendLedgerError, match="permission denied"):
                    shop.cancel("a")
        finally:
            owner.exec_driver_sql(f"DROP OWNED BY {role}; DROP ROLE {role}")
        mail.drain()
        assert len(mail.sent) == 2


def test_a_role_that_could_change_messages_can_write_their_events(upgraded):
    mail, shop = upgraded(TO_ENQUEUE + TO_CANCEL)
    mail._database.subscribers.own["app"] = frozenset({"message.cancelled"})
    mail.enqueue(email(), key="one")
    mail.cancel("one", within=shop)
    shop.commit()
    assert [each["type"] for each in mail.events()["events"]] == ["message.cancelled"]


def test_a_role_that_could_use_every_table_can_use_the_new_ones(upgraded):
    _, shop = upgraded(TO_DO_ALL)
    lacking = """
        SELECT relname, privilege
        FROM pg_class, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege
        WHERE relnamespace = current_schema()::regnamespace AND CASE relkind
            WHEN 'r' THEN NOT has_table_privilege(oid, privilege)
            WHEN 'S' THEN NOT has_sequence_privilege(oid, 'USAGE') END
    """
    assert shop.execute(text(lacking)).all() == []
    assert not shop.scalar(text("SELECT has_table_privilege('sendledger_uploads', 'TRUNCATE')"))
