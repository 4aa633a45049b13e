from datetime import date

import pytest

from sendledger.admin import runs as admin_runs
from sendledger.core.errors import InputError
from sendledger.reports.scheduling.frequency import read_frequency
from sendledger.reports.scheduling.zones import read_zone
from tests.support.messages import operator
from tests.support.schedules import at_time


@pytest.fixture
def at(tmp_path, make_mail):
    start = at_time(tmp_path, make_mail, frequency_column="How often", timezone_column="zone")
    (tmp_path / "templates/t/subject.txt").write_text("{{ first.id }}")
    start.rows = lambda *rows: (tmp_path / "roll.csv").write_text(
        "\n".join(["email,id,How often,Zone", *(f"{row[0]}@example.com,{row}" for row in rows)])
    )
    start.rows("all,,", "week,Weekly,", "fri,every Friday,", "month,MONTHLY,", "none,never,")
    return start


def served(mail, day=None):
    before = len(mail.sent)
    if day:
        mail.run_report("daily", date(2031, 1, day))
    mail.drain()
    return sorted(each.subject for each in mail.sent[before:])


def test_each_recipient_gets_the_runs_of_their_own_frequency(at):
    mail = at("10T12:00", schedule=None)
    got = {day: served(mail, day) for day in (1, 2, 3, 6, 7)}
    assert got == {
        1: ["all", "month"],
        2: ["all"],
        3: ["all", "fri"],
        6: ["all", "week"],
        7: ["all"],
    }
    plan = mail.reports.plan("daily", date(2031, 1, 8))
    assert set(plan.skipped_groups) == {"week", "fri", "month", "none"}
    assert (plan.accounting["used"], plan.accounting["skipped"]) == (1, {"frequency_column": 4})


def test_a_missed_monday_is_made_up_on_tuesday_and_not_sent_again(at, tmp_path):
    mail = at("10T12:00", schedule=None)
    served(mail, 5)
    assert served(mail, 7) == ["all", "week"]
    assert served(mail, 6) == ["all"]
    (tmp_path / "templates/t/body.txt").write_text("Other figures")
    admin_runs.correct(operator(mail), mail.reports, "daily", date(2031, 1, 7))
    assert served(mail, 7) == ["Corrected: all", "Corrected: week"]


def test_a_monday_that_is_a_holiday_is_made_up_on_tuesday(at):
    settings = {"holidays": "US", "business_days": "skip"}
    at("18T12:00", **settings).drain()
    assert served(at("21T06:00:20", **settings)) == ["all", "week"]


def test_the_weekly_day_is_the_day_of_sending_not_the_date_reported_on(at):
    assert served(at("06T05:00", report_date="yesterday"), 5) == ["all", "week"]


def test_the_hours_are_read_in_each_recipients_zone(at):
    at.rows("east,,Eastern", "home,,", "west,,PST")
    mail = at("10T07:30", schedule=None, send_between="08:00-20:00")
    assert served(mail, 10) == ["east"]
    mail.advance("1h")
    assert served(mail) == ["home"]
    mail.advance("2h")
    assert served(mail) == ["west"]


def test_without_hours_the_schedules_hour_is_read_in_their_zone(at):
    at.rows("east,,Eastern", "home,,", "west,,PST")
    at("10T05:00").drain()
    mail = at("10T06:00:20")
    assert served(mail) == ["east", "home"]
    mail.advance("2h")
    assert served(mail) == ["west"]


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        (["a,,", "b,biweekly,"], r"row 3, column C \(how_often\): 'biweekly' does not say"),
        (["a,,IST"], r"row 2, column D \(zone\): 'IST' does not name"),
        (["a,weekly,", "a,,", "a,daily,"], r"row 4, column C .* but row 2 gives 'weekly'"),
    ],
)
def test_a_cell_that_is_unreadable_or_conflicts_is_named(at, rows, problem):
    at.rows(*rows)
    with pytest.raises(InputError, match=problem):
        at("10T12:00").reports.plan("daily")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Every day", ("day", 0)),
        ("once a month", ("month", 0)),
        ("Weekly (Thurs.)", ("week", 3)),
        ("Tuesdays", ("week", 1)),
        ("Qtrly", ("quarter", 0)),
        ("opt-out", ("never", 0)),
    ],
)
def test_frequencies_are_read_as_typed(typed, meant):
    assert read_frequency(typed) == meant


@pytest.mark.parametrize("typed", ["every other week", "Mon, Thu", "twice a month", "-", "2"])
def test_a_frequency_is_not_guessed(typed):
    with pytest.raises(ValueError, match="does not say how often"):
        read_frequency(typed)


@pytest.mark.parametrize(
    ("typed", "zone"),
    [
        ("america/new york", "America/New_York"),
        ("Eastern Time (US & Canada)", "America/New_York"),
        ("EST", "America/New_York"),
        ("Pacific Standard Time", "America/Los_Angeles"),
        ("Denver", "America/Denver"),
        ("UTC+02:00", "Etc/GMT-2"),
    ],
)
def test_zones_are_read_as_typed(typed, zone):
    assert read_zone(typed, "America/Chicago") == zone


def test_eastern_is_not_taken_for_new_york_in_an_australian_office():
    with pytest.raises(ValueError, match="one time zone"):
        read_zone("Eastern", "Australia/Perth")


def test_a_bad_cell_of_the_directory_is_named_in_the_directory(at, tmp_path):
    (tmp_path / "roll.csv").write_text("id,rent\na,1\n")
    (tmp_path / "owners.csv").write_text("id,email,How often,Zone\na,a@example.com,often,\n")
    mail = at("10T12:00", directory={"source": tmp_path / "owners.csv", "on": "id"})
    with pytest.raises(InputError, match=r"owners.csv, row 2, column C"):
        mail.reports.plan("daily")


def test_many_weekly_recipients_coming_and_going_hold_no_run(at):
    at.rows("all,,", *(f"w{n},weekly," for n in range(30)))
    mail = at("10T12:00", schedule=None, max_missing=0)
    assert [len(served(mail, day)) for day in (5, 6, 7, 13)] == [1, 31, 1, 31]


def test_a_monday_that_is_replaced_before_any_of_it_went_is_made_up_on_tuesday(at):
    at("06T05:00", send_between="08:00-20:00").drain()
    monday = at("06T21:00", send_between="08:00-20:00")
    assert served(monday) == []
    assert monday.reports.find("daily").period == "2031-01-06"
    assert served(at("07T06:00:20", send_between="08:00-20:00")) == []
    assert served(at("07T08:01", send_between="08:00-20:00")) == ["all", "week"]


@pytest.mark.parametrize(("absent_on", "gets"), [(7, [6]), (6, [7])])
def test_a_weekly_recipient_whom_mondays_export_left_out_gets_the_next_run(at, absent_on, gets):
    at.rows("all,,", "week,Friday,")
    mail = at("10T12:00", schedule=None)
    served(mail, 3)
    got = []
    for day in (5, 6, 7, 8, 9):
        at.rows("all,,", *([] if day == absent_on else ["week,Weekly,"]))
        got += [day] * served(mail, day).count("week")
    assert got == gets


def test_a_run_still_counts_as_gone_out_once_its_detail_is_pruned(at):
    mail = at("10T12:00", schedule=None)
    served(mail, 5)
    mail.advance("401d")
    mail.drain()
    assert served(mail, 7) == ["all", "week"]
