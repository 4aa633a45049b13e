"""Keeping a link's token out of uvicorn's access log."""

import logging
import re

_TOKEN = re.compile(r"([?&]token=)[^&\s]+")


def hide_tokens() -> None:
    """At the logger, because the host app may answer a link itself, as when it adds a slash."""
    logging.getLogger("uvicorn.access").addFilter(_hide)


def _hide(record: logging.LogRecord) -> bool:
    if isinstance(record.args, tuple):
        record.args = tuple(
            _TOKEN.sub(r"\1hidden", each) if isinstance(each, str) else each for each in record.args
        )
    return True
