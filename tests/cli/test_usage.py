import subprocess
import sys
from pathlib import Path

import pytest

from sendledger.cli import COMMANDS


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "sendledger", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"sqlalchemy", "pydantic", "rich", "jinja2", "structlog", "asyncio"}


def test_every_command_has_help_and_is_in_the_manual(cli):
    pages = (Path(__file__).parents[2] / "docs").rglob("*.md")
    manual = "".join(page.read_text("utf-8") for page in pages)
    for name in (command.__name__.replace("_", "-") for command in COMMANDS):
        assert "--config" in cli(name, "--help").stdout
        assert f"sendledger {name}" in manual
    assert cli("--version").stdout.startswith("sendledger 0.")


def test_config_is_taken_from_either_side_of_the_command_or_from_the_environment(cli):
    for name in ("a", "b"):
        Path(f"{name}.toml").write_text(f'database = "sqlite:///{name}.db"')
    env = {"SENDLEDGER_CONFIG": "b.toml"}
    assert cli.json("--config", "a.toml", "status", env=env)["ledger"].endswith("a.db")
    assert cli.json("status", "--config", "a.toml", env=env)["ledger"].endswith("a.db")
    assert cli.json("status", env=env)["ledger"].endswith("b.db")


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("status --config gone.toml", "gone.toml does not exist"),
        ("run owner-dayly", "Did you mean 'owner-daily'?"),
        ("run owner-daily --date 1/2/2030", "is not a date"),
        ("run owner-daily --wait soon", "is not a duration"),
        ("send --key k --to a@example.com", "--subject"),
        ("send --key k --to nobody --subject s --text t", "not an email address"),
        ("redrive", "--all"),
        ("redrive abc --all", "--all"),
        ("redrive abc", "No message has the id 'abc'"),
        ("redrive --all --address=", "--address is empty"),
        pytest.param(f"redrive --reason {'x' * 1001}", "at most 1000", id="a long filter"),
        ("resolve abc --sent --drop", "exactly one"),
        ("approve owner-daily", "has no run"),
        ("cancel /", "name is empty"),
        ("pause", "--provider"),
        ("pause --provider mailbx", "Did you mean 'mailbox'?"),
        ("preview owner-daily --to x@example.com", "No row"),
    ],
)
def test_bad_usage_is_explained_on_stderr_with_exit_code_2(cli, command, said):
    cli("init")
    result = cli(*command.split(), code=2)
    assert said in result.stderr
    assert not result.stdout


def test_development_is_announced_beside_the_json(cli):
    assert "No provider is configured" in cli("status", "--json").stderr
    assert cli.json("status")["development"]


def test_logs_appear_only_when_asked_for(cli, server):
    send = ("send", "--to", "a@example.com", "--subject", "s", "--text", "t", "--key")
    assert not cli(*send, "one").stderr
    assert '"event": "attempt"' in cli(*send, "two", "--log-level", "INFO").stderr


def test_migrate_sets_up_the_ledger(cli, database_url, real_migrations):
    assert "up to date" in cli("migrate", env={"SENDLEDGER_DATABASE": database_url}).stdout
