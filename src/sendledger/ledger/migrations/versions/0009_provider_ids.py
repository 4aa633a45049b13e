"""Index providers' ids in blocks of messages, so that a send writes to few pages."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    known = sa.text("provider_id IS NOT NULL")
    op.drop_index("sendledger_attempts_provider_id", "sendledger_attempts")
    op.create_index(
        "sendledger_attempts_provider_id",
        "sendledger_attempts",
        [sa.text("(seq / 8192)"), "provider_id"],
        postgresql_where=known,
        sqlite_where=known,
    )
