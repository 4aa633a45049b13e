import datetime
import io
import shutil

import pytest
from pypdf import PdfReader

from sendledger import Email
from sendledger.cli.init import STARTER
from sendledger.core.errors import InputError
from sendledger.delivery.preparing import Preparer
from sendledger.reports.composing import Composer
from sendledger.reports.render import Renderer
from tests.support.plans import DATE, plan_from

ROLL = "ID,Email,Other,Share\n1,a@example.com,60%,5\n1,a@example.com,60%,60%"


@pytest.mark.parametrize(
    "body",
    [
        "{% for row in rows %}{{ row.other }}{{ row.share | int }}{% endfor %}",
        "{{ rows | map(attribute='share') | map('float') | sum }}",
        "{% set part = rows[1].share %}\n{{ part * 2 }}",
        "{{ rows[0].share + rows[1].share }}",
        "{{ 50 < rows[1].share }}",
    ],
)
def test_text_that_is_no_number_is_traced_to_its_cell(tmp_path, body):
    plan = plan_from(tmp_path, ROLL, body)
    with pytest.raises(InputError, match=r"roll\.csv, row 3, column share, which holds '60%'"):
        Renderer(plan).render(plan.entries[0])


def test_a_report_refuses_a_content_id_that_is_no_file(office, tmp_path):
    (tmp_path / "templates/daily/body.html").write_text('<img src="cid:logo.png">')
    plan = office.open()[1].plan("daily", DATE)
    with pytest.raises(InputError, match=r"'logo\.png' is not one of the template's"):
        Renderer(plan).render(plan.entries[0])


@pytest.mark.parametrize(
    ("settings", "prefix"),
    [
        ({"locale": "de_AT"}, "Korrigiert:"),
        ({"locale": "cy_GB"}, "Corrected:"),
        ({"locale": "de_DE", "corrected_prefix": "[Neu]"}, "[Neu]"),
    ],
)
def test_a_correction_is_announced_in_the_reports_language(office, settings, prefix):
    _, reports = office.open(**settings)
    composer = Composer(Preparer(reports.context, {}), plan := reports.plan("daily", DATE))
    assert composer.in_full(plan.entries[0], None, True).subject == f"{prefix} Report for {DATE}"


def test_a_run_counts_the_mails_that_gmail_will_cut_off_over_all_batches(office, tmp_path):
    # Two bytes a character, so it is only in bytes that these are too long.
    body = "{{ 'é' * (52000 if first.unit in ('U1', 'U2', 'U9') else 50000) }}"
    (tmp_path / "templates/daily/body.html").write_text(body, encoding="utf-8")
    warning = office.open()[1].run("daily", DATE).warning
    assert warning.count("Gmail") == 1
    assert "cut off 3 messages, such as the one for roll.csv, row 3 (104 KB)" in warning


def test_other_mail_that_gmail_will_cut_off_is_logged(make_mail, caplog):
    mail = make_mail()
    for size in (102_000, 102_001):
        mail.enqueue(Email(to="a@example.com", subject="a", html="a" * size), key=str(size))
    assert caplog.text.count("gmail_will_clip") == 1 and "102001" in caplog.text


def test_the_starter_statement_is_the_same_from_a_ledger_that_lists_the_newest_first(
    office, tmp_path
):
    shutil.copytree(STARTER / "templates", tmp_path / "templates", dirs_exist_ok=True)
    header, *lines = (STARTER / "tenant-ledger.csv").read_text().splitlines()
    _, reports = office.open(
        template="tenant-statement",
        group_by="lease_id",
        to="tenant_email",
        money=["amount", "balance"],
        dates=["date"],
        attach=["pdf"],
    )
    mails = []
    for step in (1, -1):
        (tmp_path / "roll.csv").write_text("\n".join([header, *lines[::step]]))
        plan = reports.plan("daily", DATE)
        mails.append(Renderer(plan).render(plan.entries[::step][1]))
    assert mails[0] == mails[1]
    assert "Balance due\n\n$325.00" in mails[1].text
    assert "Balance due $325.00" in words_of(mails[1].attachments[0])


def test_the_starter_report_says_what_changed_in_the_mail_and_in_the_pdf(office, tmp_path):
    shutil.copytree(STARTER / "templates", tmp_path / "templates", dirs_exist_ok=True)
    (tmp_path / "roll.csv").write_text(roll := (STARTER / "rent-roll.csv").read_text())
    _, reports = office.open(
        template="owner-daily",
        group_by="owner_id",
        to="owner_email",
        money=["rent", "balance"],
        attach=["pdf"],
    )
    reports.run("daily", DATE)
    changed = roll.replace("103,,,", "103,Tenant 0007,900.00,0.00").replace("2B", "2C")
    (tmp_path / "roll.csv").write_text(changed.replace('",325.00', '",25.00'))
    plan = reports.plan("daily", DATE + datetime.timedelta(1))
    first, second = map(Renderer(plan).render, plan.entries[:2])
    for text in (first.text, words_of(first.attachments[0])):
        assert "Since May 31, 2026" in text
        assert "Sample Court 102: balance from $325.00 to $25.00." in text
        assert "Sample Court 103: now rented to Tenant 0007; rent from $0.00 to $900.00." in text
        assert "Example House 2C: new" in text and "Example House 2B: no longer" in text
        assert "Occupancy is 100%" in text and "Rent by property" in text
    for text in (second.text, words_of(second.attachments[0])):
        assert "No tenant, rent or balance has changed." in text


def words_of(pdf):
    return " ".join(PdfReader(io.BytesIO(pdf.content)).pages[0].extract_text().split())
