import importlib
import sys

import pytest


@pytest.mark.parametrize("extra", ["celery", "django"])
def test_importing_without_the_extra_names_its_install_command(extra, monkeypatch):
    for name in list(sys.modules):
        if name.startswith((f"{extra}.", f"sendledger.contrib.{extra}")):
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(ModuleNotFoundError, match=rf"pip install 'sendledger\[{extra}\]'"):
        importlib.import_module(f"sendledger.contrib.{extra}")
