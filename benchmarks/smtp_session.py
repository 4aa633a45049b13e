"""Just enough of an SMTP server to take mail, so that the sender is what gets timed."""

import asyncio
from collections.abc import Callable

_REPLIES = {
    b"EHLO": b"250-localhost\r\n250-8BITMIME\r\n250-PIPELINING\r\n250 SIZE 10000000\r\n",
    b"DATA": b"354 Go on\r\n",
    b"QUIT": b"221 Bye\r\n",
} | dict.fromkeys((b"HELO", b"MAIL", b"RCPT", b"RSET", b"NOOP"), b"250 OK\r\n")


class SmtpSession(asyncio.Protocol):
    """Calls `take` with the recipient once a whole message has arrived."""

    def __init__(self, take: Callable[[str], str], latency: float) -> None:
        self.take, self.latency = take, latency
        self.unread, self.recipient, self.in_message = b"", "", False

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.reply(b"220 localhost ESMTP\r\n")

    def data_received(self, data: bytes) -> None:
        self.unread += data
        while (end := b"\r\n.\r\n" if self.in_message else b"\r\n") in self.unread:
            part, _, self.unread = self.unread.partition(end)
            if self.in_message:
                self.accept()
            else:
                self.obey(part)

    def obey(self, line: bytes) -> None:
        verb = line[:4].upper()
        if verb == b"RCPT":
            self.recipient = line.partition(b"<")[2].partition(b">")[0].decode()
        self.in_message = verb == b"DATA"
        self.reply(_REPLIES.get(verb, b"502 Not implemented\r\n"))
        if verb == b"QUIT":
            self.transport.close()

    def accept(self) -> None:
        self.in_message = False
        reply = f"250 OK queued as {self.take(self.recipient)}\r\n".encode()
        if self.latency:
            asyncio.get_running_loop().call_later(self.latency, self.reply, reply)
        else:
            self.reply(reply)

    def reply(self, lines: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(lines)
