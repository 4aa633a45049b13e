"""Rendering on spare cores must change nothing but the time that a build takes."""

import decimal
import subprocess
import sys
from base64 import b64encode
from concurrent.futures import wait

import psutil
import pytest

from sendledger.content.template_process import MAX_SIZE, TemplateProcess, render_some
from sendledger.content.templates import Template
from sendledger.core.errors import InputError
from sendledger.delivery.preparing import Preparer
from sendledger.reports import ahead
from sendledger.reports.composing import Composer
from tests.support.plans import DATE

pytestmark = pytest.mark.system


@pytest.fixture
def answers(monkeypatch):
    """What the processes have answered. Each call waits, so that the build never overtakes one."""
    asked, ask = [], TemplateProcess.render_some

    def patiently(process, contexts):
        asked.append(answer := ask(process, contexts))
        assert wait([answer], 60).done
        return answer

    monkeypatch.setattr(TemplateProcess, "render_some", patiently)
    for name, value in {"MIN_ENTRIES": 10, "SHARE_ENTRIES": 2, "MAX_SHARES": 2}.items():
        monkeypatch.setattr(ahead, name, value)
    yield asked
    assert not renderers()


def renderers():
    children = (each for each in psutil.Process().children() if each.status() != "zombie")
    return [each for each in children if "template_process" in " ".join(each.cmdline())]


def composer_for(reports, day=DATE):
    plan = reports.plan("daily", day)
    return Composer(Preparer(reports.context, {}), plan), plan.entries


def test_another_process_renders_the_same_mails(office, answers, tmp_path):
    (tmp_path / "templates/daily/body.html").write_text(
        "<style>p { color: red }</style><p>{{ first.owner }} {{ first.unit / 7 }} "
        "{{ previous and previous.changes('owner').changed[0].before.unit }} {{ unsubscribe_url }}"
    )
    office.rows(*(f"{n},owner{n}@example.com,{n}" for n in range(10)))
    _, reports = office.open(money=["unit"], unsubscribe=True, render_processes=0)
    reports.run("daily", DATE.replace(day=1))
    assert not answers
    office.rows(*(f"{n},owner{n}@example.com,{n + 20}" for n in range(10)))
    composer, entries = composer_for(reports)
    with decimal.localcontext(prec=5):
        alone = list(map(composer.plain, entries))
        with composer.on_spare_cores(len(entries), 1):
            assert list(map(composer.plain, entries)) == alone
    assert ">9 4.1429 9" in alone[9][0].html
    assert sum(len(each.result()) for each in answers) == 10


def test_a_small_run_starts_no_process(office, answers):
    office.rows(*(f"{n},owner{n}@example.com,U{n}" for n in range(9)))
    assert office.open(render_processes=1)[1].run("daily", DATE).built == 9
    assert not answers


def test_a_failure_on_the_last_row_names_its_line_and_cell(office, answers):
    office.template("Unit\n{{ first.unit | money }}")
    office.rows(*(f"{n},owner{n}@example.com,{n}" for n in range(9)), "9,last@example.com,many")
    _, reports = office.open(render_processes=1)
    with pytest.raises(InputError, match=r"line 2, .*row 11, column unit, which holds 'many'"):
        reports.run("daily", DATE)
    assert len(answers) > 1 and not reports.find("daily").built_at


def test_a_process_that_dies_costs_no_mail(office, answers):
    composer, entries = composer_for(office.open()[1])
    with composer.on_spare_cores(len(entries), 1):
        texts = [composer.plain(entries[0])[0].text]
        (process,) = renderers()
        process.kill()
        texts += [composer.plain(entry)[0].text for entry in entries[1:]]
    assert texts == [f"Unit U{n}" for n in range(10)]
    assert answers[-1].exception()


def test_a_process_that_hangs_is_not_waited_for(office, answers, monkeypatch):
    composer, entries = composer_for(office.open()[1])
    with composer.on_spare_cores(len(entries), 1):
        texts = [composer.plain(entries[0])[0].text]
        renderers()[0].suspend()
        monkeypatch.undo()
        texts += [composer.plain(entry)[0].text for entry in entries[1:]]
    assert texts == [f"Unit U{n}" for n in range(10)]


def test_a_process_that_renders_differently_is_not_used(office, answers):
    office.template("{{ lipsum() }}")
    assert office.open(render_processes=1)[1].run("daily", DATE).built == 10
    assert len(answers) == 1


def test_an_answer_is_limited_in_size():
    template = Template("long", {"subject.txt": "Long", "body.txt": "{{ text }}"})
    assert len(render_some(template, [{"text": "x" * (MAX_SIZE // 2)}] * 3)) == 2
    sources = {"subject.txt": "Logo", "body.html": '<img src="cid:logo.png">'}
    for size, mails in ((MAX_SIZE // 2, 3), (MAX_SIZE, 0)):
        template = Template("logo", sources | {"cid:logo.png": b64encode(bytes(size)).decode()})
        assert len(render_some(template, [{}] * 3)) == mails


UNGUARDED = """
import functools, multiprocessing, time
from sendledger.content.template_process import TemplateProcess
from sendledger.content.templates import Template

multiprocessing.current_process().daemon = True  # As under Celery.
loops = "{% for a in range(n) %}{% for b in range(n) %}{% endfor %}{% endfor %}"
sources = {"subject.txt": "Done", "body.txt": loops}
process = TemplateProcess(functools.partial(Template, "slow", sources))
first, _ = (process.render_some([{"n": n}]) for n in (1, 99_999))
print(first.result()[0].subject, flush=True)
time.sleep(60)
"""


def test_a_busy_process_ends_with_a_killed_script_that_has_no_main_guard(tmp_path):
    (script := tmp_path / "script.py").write_text(UNGUARDED)
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE) as parent:
        try:
            assert parent.stdout.readline() == b"Done\n"
            (child,) = psutil.Process(parent.pid).children()
        finally:
            parent.kill()
    for _ in range(300):
        try:
            if not psutil.wait_procs([child], 0.1)[1] or child.status() == "zombie":
                return
        except psutil.NoSuchProcess:
            return
    child.kill()
    pytest.fail("It outlived its parent.")
