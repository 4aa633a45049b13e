import pytest

from sendledger.core.outcome import Rejected
from sendledger.providers.http_client import Reply


@pytest.mark.parametrize(
    "body",
    [
        rb'{"id": "p-1", "subject": "Cut in half \ud83d"}',
        b'\xef\xbb\xbf{"id": "p-1"}',
        b'{"id": "p-1", "price": NaN}',
    ],
)
def test_a_reply_that_is_not_strictly_json_is_still_read(body):
    assert Reply(200, {}, body).json["id"] == "p-1"
    assert isinstance(Reply(422, {}, body).outcome(), Rejected)


@pytest.mark.parametrize(
    "body", [b"", b"<h1>Bad gateway</h1>", b"\xff", b"[]", b"[" * 100_000], ids=len
)
def test_any_other_body_reads_as_empty(body):
    assert Reply(502, {}, body).json == {}
