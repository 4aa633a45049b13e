import pytest


@pytest.fixture(autouse=True)
def _always_migrate(real_migrations):
    """These tests are about the ledger itself, so none of them gets a copy unless it asks."""
