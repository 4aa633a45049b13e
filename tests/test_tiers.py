"""Each test here checks the tier that it was itself put in."""

import subprocess

import pytest

from tests.support import processes
from tests.support.processes import sendledger


def is_system(request):
    return request.node.get_closest_marker("system") is not None


def test_a_database_is_fast_only_on_sqlite(request, database_url):
    assert is_system(request) == database_url.startswith("postgresql")
    assert is_system(request) != bool(request.node.get_closest_marker("on_sqlite"))


def test_a_fixture_that_starts_processes_makes_a_system_test(request, spawn):
    assert is_system(request)


class Runner:
    def commands(self):
        return [sendledger for _ in range(1)]


def helper():
    return Runner()


@pytest.fixture
def indirect():
    return helper()


def test_so_does_a_helper_of_a_fixture(request, indirect):
    assert is_system(request)


def test_so_does_a_module_that_starts_processes(request):
    assert processes.COMMAND and is_system(request)


def test_so_does_subprocess(request):
    assert subprocess.PIPE and is_system(request)


def test_a_module_that_only_other_tests_use_does_not(request):
    assert not is_system(request)
