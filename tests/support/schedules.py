"""A report on a schedule, and a ledger whose clock stands at a chosen time."""

import time
from datetime import datetime


def unix(text):
    return datetime.fromisoformat(text).timestamp()


def at_time(folder, make_mail, **settings):
    """Starts a worker's settings at a time in Chicago, in January 2031."""
    (folder / "templates/t").mkdir(parents=True)
    (folder / "templates/t/subject.txt").write_text("{{ date }}")
    (folder / "templates/t/body.txt").write_text("Report")
    (folder / "roll.csv").write_text("id,email\n1,owner1@example.com\n")

    def at(day_and_time, **changes):
        report = {"source": folder / "roll.csv", "group_by": "id", "to": "email", "template": "t"}
        report |= {"schedule": "0 6 * * *", "timezone": "America/Chicago", **settings, **changes}
        mail = make_mail(templates=folder / "templates", reports={"daily": report})
        mail.advance(unix(f"2031-01-{day_and_time}-06:00") - time.time())
        mail.reports = mail._wiring.reports
        return mail

    return at


def subjects(mail):
    mail.drain()
    return [each.subject for each in mail.sent]
