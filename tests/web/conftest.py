import os
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pytest
from fastapi import FastAPI
from jinja2 import Environment

from sendledger.web import application
from sendledger.web.account_pages import look
from sendledger.web.console import pages
from tests.support.plans import write_files
from tests.support.project import Project
from tests.support.server import API_KEYS, Server
from tests.support.shortcuts import CompiledTemplates
from tests.support.vendors.resend import Resend


@pytest.fixture(scope="session", autouse=True)
def compile_pages_once():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pages._TEMPLATES, "bytecode_cache", CompiledTemplates())
        patch.setattr(look, "Environment", partial(Environment, bytecode_cache=CompiledTemplates()))
        yield


@pytest.fixture(scope="session", autouse=True)
def build_routes_once():
    """Each app has its own state and middleware. Routes hold neither, and are slow to build."""
    built = {id(router): [] for router in application.ROUTERS}

    def include_router(app, router):
        routes = built.get(id(router), [])  # A test's own router is not kept.
        if routes:
            app.router.routes.extend(routes)
        else:
            start = len(app.router.routes)
            FastAPI.include_router(app, router)
            routes.extend(app.router.routes[start:])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(application._Application, "include_router", include_router)
        yield


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    """One server for the tests that leave it running, each with keys of its own."""
    folder = tmp_path_factory.mktemp("service")
    files = {"templates/t/subject.txt": "Report {{ date }}", "templates/t/body.txt": "Sample"}
    write_files(folder, {"roll.csv": "id,email\n1,o1@example.com\n2,o2@example.com\n", **files})
    report = {"source": "roll.csv", "group_by": "id", "to": "email", "template": "t"}
    settings = {"api_keys": API_KEYS, "max_request_size": 200_000}
    settings["subscribers"] = {"app": {"events": ["*"]}}
    settings["reports"] = {"daily": report, "held": report | {"approval": "always"}}
    with Resend() as vendor, ExitStack() as stack:
        settings["providers"] = {"main": vendor.settings(poll=False, rate="1000/second")}
        with pytest.MonkeyPatch.context() as patch:  # `clean_environment` has not run yet.
            for name in [name for name in os.environ if name.startswith("SENDLEDGER_")]:
                patch.delenv(name)
            project = stack.enter_context(Project(folder, f"sqlite:///{folder}/l.db", **settings))
            server = stack.enter_context(Server(folder))
        yield SimpleNamespace(vendor=vendor, project=project, server=server)


@pytest.fixture
def server(service):
    return service.server
