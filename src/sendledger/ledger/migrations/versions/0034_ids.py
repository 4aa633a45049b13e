"""On PostgreSQL, index messages' ids in a table of their own, which sends never update."""

import sqlalchemy as sa
from alembic import op

revision = "0034"
down_revision = "0033"

# The schema may be renamed, so it is taken from the trigger's table. Setting the path keeps the
# statements' plans, which EXECUTE would not, and the SET clause gives the caller its own path back.
FUNCTION = """
CREATE FUNCTION sendledger_keep_ids() RETURNS trigger LANGUAGE plpgsql
SET search_path = pg_catalog AS $body$
DECLARE
    own_path text := set_config('search_path', quote_ident(TG_TABLE_SCHEMA) || ', pg_temp', true);
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        DELETE FROM sendledger_ids;
        RETURN NULL;
    ELSIF TG_OP = 'DELETE' THEN
        DELETE FROM sendledger_ids WHERE id = OLD.id;
        RETURN OLD;
    END IF;
    INSERT INTO sendledger_ids VALUES (NEW.id, NEW.seq) ON CONFLICT DO NOTHING;
    IF FOUND THEN
        RETURN NEW;
    END IF;
    -- A restore of the data alone loads the ids first.
    IF EXISTS (SELECT FROM sendledger_ids WHERE id = NEW.id AND seq = NEW.seq) THEN
        RETURN NEW;
    END IF;
    RETURN NULL;
END $body$
"""
TRIGGER = """
CREATE TRIGGER sendledger_keep_ids BEFORE INSERT OR DELETE ON sendledger_messages
FOR EACH ROW EXECUTE FUNCTION sendledger_keep_ids()
"""
ON_TRUNCATE = """
CREATE TRIGGER sendledger_forget_ids AFTER TRUNCATE ON sendledger_messages
EXECUTE FUNCTION sendledger_keep_ids()
"""
VIEW = """
CREATE OR REPLACE VIEW sendledger_outbox_status AS
SELECT o.key,
       CASE WHEN o.taken_at IS NULL THEN 'waiting' ELSE m.state END AS state,
       m.reason,
       CASE WHEN o.needs_secret_key
            THEN 'It is sealed, and waits for a worker that has `secret_keys`.'
            ELSE m.detail END AS detail,
       o.message_id,
       coalesce(m.attempts, 0) AS attempts,
       m.delivery,
       o.inserted_at,
       m.accepted_at
FROM sendledger_outbox o
LEFT JOIN sendledger_ids i ON i.id = o.message_id
LEFT JOIN sendledger_messages m ON m.seq = i.seq
"""


def upgrade() -> None:
    connection = op.get_bind()
    if connection.dialect.name != "postgresql":
        return
    for statement in (
        FUNCTION,
        TRIGGER,  # Its lock keeps messages from being added while the ids are copied.
        # Hex digits sort the same in every locale, and "C" is by far the quickest.
        'CREATE TABLE sendledger_ids (id text COLLATE "C" NOT NULL, seq bigint NOT NULL)',
        "INSERT INTO sendledger_ids SELECT id, seq FROM sendledger_messages",
        "ALTER TABLE sendledger_ids ADD CONSTRAINT sendledger_ids_pkey PRIMARY KEY (id)",
        ON_TRUNCATE,
        VIEW,
    ):
        connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
    # Applications that still run the old version need the old index in order to enqueue.
    if not connection.execute(sa.text("SELECT id FROM sendledger_ledger")).first():
        op.execute("ALTER TABLE sendledger_messages DROP CONSTRAINT sendledger_messages_id_key")
