import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

import sendledger
from sendledger.core.errors import InputError
from sendledger.reports.entry import Entry
from sendledger.reports.plan import Plan, make_plan
from sendledger.reports.render import Renderer
from sendledger.reports.settings import ReportSettings
from sendledger.reports.sources.addresses import split_addresses
from tests.support.plans import DATE, plan_from

A, B = "a@example.com", "b@example.com"


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["1", "01", "a", "A", "Total Wine"]), st.sampled_from(["", A, B])
        ),
        min_size=1,
        max_size=20,
    )
)
def test_an_entry_holds_all_its_groups_rows_and_no_others(tmp_path_factory, rows):
    lines = (f"{key},{to},unit {number}\n" for number, (key, to) in enumerate(rows))
    source = "ID,Email,Unit\n" + "".join(lines)
    plan = plan_from(tmp_path_factory.mktemp("roll"), source, "{{ rows }} {{ first }}")
    renderer = Renderer(Plan.from_bytes(plan.to_bytes()))
    assert [entry.group for entry in plan.entries] == list(dict.fromkeys(key for key, _ in rows))
    for entry in plan.entries:
        own = {number: to for number, (key, to) in enumerate(rows) if key == entry.group}
        shown = re.findall(r"unit (\d+)", renderer.render(entry).text)
        assert set(map(int, shown)) == set(own)
        addresses = set(own.values()) - {""}
        assert (entry.problem is not None) == (len(addresses) > 1)
        assert entry.to in (addresses or {""})


@pytest.mark.parametrize(
    ("cell", "addresses"),
    [
        (f"{A}; {B};", [A, B]),
        (f"{A},{B}", [A, B]),
        (f"{A} {B}\n{A.upper()}", [A, B]),
        (f"Last, First <{A}>", [f"Last, First <{A}>"]),
        (f"Last, First <{A}>, Other, One <{B}>", [f"Last, First <{A}>", f"Other, One <{B}>"]),
        (f'"One; Two" <{A}> Three <{B}>', [f'"One; Two" <{A}>', f"Three <{B}>"]),
        (f"first,{A}; {B}", [f"first,{A}", B]),
        (f"{B}; a@example,com", [B, "a@example,com"]),
        (f"ask; {A}", ["ask", A]),
        (" ; ", []),
    ],
)
def test_a_cell_may_hold_several_addresses(cell, addresses):
    assert split_addresses(cell) == addresses


def test_rows_that_agree_give_one_entry_an_address(tmp_path):
    plan = plan_from(tmp_path, f"ID,Email\n1,\n1,{A};{B}\n1,{B.upper()};{A}\n2,\n3,oops")
    assert plan.entries == [
        Entry("1", A, "roll.csv, row 3"),
        Entry("1", B, "roll.csv, row 3"),
        Entry("2", "", "roll.csv, row 5"),
        Entry("3", "oops", "roll.csv, row 6"),
    ]


def test_rows_that_disagree_give_one_entry_with_a_problem(tmp_path):
    [entry] = plan_from(tmp_path, f"ID,Email\n1,{A};{B}\n1,{B}").entries
    assert entry.problem.startswith("Rows 2 and 3 of roll.csv give different addresses")


def test_grouping_by_address_ignores_case(tmp_path):
    plan = plan_from(tmp_path, f"Unit,Email\n1,{A}\n2,{A.upper()}", group_by="Email")
    assert [entry.to for entry in plan.entries] == [A]


def test_a_stored_plan_renders_without_its_files(tmp_path):
    more = {"money": ["Rent"], "locale": "de-DE", "currency": "eur", "sender": B, "reply_to": B}
    body = "{{ first.rent | money }} {{ date }}"
    plan = plan_from(tmp_path, f"Title\nID,Email,Rent\n1,{A},5", body, **more)
    shutil.rmtree(tmp_path)
    stored = Plan.from_bytes(plan.to_bytes())
    assert stored == plan
    mail = Renderer(stored).render(stored.entries[0])
    assert (mail.to, mail.sender, mail.reply_to, mail.text) == (A, B, B, "5,00\xa0€ 2026-05-31")


def test_the_digest_follows_the_template_and_not_the_rows(tmp_path):
    first, other_rows, other_body = (
        plan_from(tmp_path, f"ID,Email\n1,{to}", body).template_digest
        for to, body in [(A, "a"), (B, "a"), (A, "b")]
    )
    assert first == other_rows != other_body


def test_a_template_that_does_not_compile_stops_the_plan(tmp_path):
    with pytest.raises(InputError, match=r"templates/daily/body\.txt, line 1, column 3"):
        plan_from(tmp_path, f"ID,Email\n1,{A}", "a {% fro %}")


def test_a_rendering_error_names_the_row_that_the_loop_had_reached(tmp_path):
    body = "{% for row in rows %}{{ row.rent + 1 }}{% endfor %}"
    plan = plan_from(tmp_path, f"ID,Email,Rent\n1,{A},5\n1,{A},", body, money=["rent"])
    with pytest.raises(InputError, match=r"line 1, column 22: A blank.*roll\.csv, row 3"):
        Renderer(plan).render(plan.entries[0])


def test_the_starter_report_renders():
    starter = Path(sendledger.__file__).parent / "cli/starter"
    report = ReportSettings(
        source=starter / "rent-roll.csv",
        group_by="owner_id",
        to="owner_email",
        template="owner-daily",
        money=["rent", "balance"],
    )
    plan = make_plan("owner-daily", report, starter / "templates", DATE)
    mails = list(map(Renderer(plan).render, plan.entries))
    assert [mail.subject for mail in mails] == ["Your property report for May 31, 2026"] * 3
    assert re.search(r"3 of 4 +\$4,355\.00 +\$280\.00", mails[0].text)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"timezone": "America/Chicgo"}, "Did you mean 'America/Chicago'"),
        ({"schedule": "0 0 6 * * *"}, "five fields"),
        ({"schedule": "0 25 * * *"}, "Bad hour"),
        ({"locale": "xx_YY"}, "not a locale"),
        ({"currency": "$"}, "not a currency"),
    ],
)
def test_a_bad_report_setting_is_explained(setting, words):
    with pytest.raises(ValidationError, match=words):
        ReportSettings(source="a", group_by="a", to="a", template="a", **setting)
