"""Sending frames to a file, a pipe or a serial port, without ever holding up the sender."""

import os
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dpanc.errors import FileError
from dpanc.formats.files import PathLike

_LAST_FRAME_SECONDS = 2.0
_OPEN_FLAGS = os.O_WRONLY | os.O_CREAT | getattr(os, "O_NOCTTY", 0) | getattr(os, "O_BINARY", 0)


class Publisher:
    """Writes frames to a file descriptor. A file gets every one; a slow link gets the newest whenever it is free.

    Args:
        replaces: whether a file is emptied before the first frame.

    Attributes:
        sent: frames written whole.
        closed: whether the reader has gone.
    """

    def __init__(self, descriptor: int, name: str, *, replaces: bool = False) -> None:
        self.sent, self.closed = 0, False
        self._descriptor, self._name, self._replaces = descriptor, name, replaces
        self._failure: OSError | None = None
        self._newest: bytes | None = None
        self._finishing = False
        self._news = threading.Condition()
        self._writer = None
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            self._writer = threading.Thread(target=self._write_newest, daemon=True)
            self._writer.start()

    def publish(self, frame: bytes) -> None:
        """Send a frame, in place of any that is still waiting."""
        if self._writer is None:
            self._write(frame)
        else:
            with self._news:
                self._newest = frame
                self._news.notify()
        if self._failure:
            raise FileError(f"cannot write to {self._name}: {self._failure.strerror}; check the link or the disk")

    def finish(self) -> None:
        """Give the last frame a moment to leave. A reader that has stopped reading is not waited for."""
        with self._news:
            self._finishing = True
            self._news.notify()
        if self._writer is not None:
            self._writer.join(_LAST_FRAME_SECONDS)

    def _write_newest(self) -> None:
        while not (self.closed or self._failure):
            with self._news:
                self._news.wait_for(lambda: self._newest or self._finishing)
                frame, self._newest = self._newest, None
            if frame is None:
                return
            self._write(frame)

    def _write(self, frame: bytes) -> None:
        try:
            if self._replaces and self._writer is None and not self.sent:
                os.ftruncate(self._descriptor, 0)
            while frame:
                frame = frame[os.write(self._descriptor, frame) :]
            self.sent += 1
        except BrokenPipeError:
            self.closed = True
        except OSError as failure:
            self._failure = failure


@contextmanager
def publishing(path: PathLike | None) -> Iterator[Publisher]:
    """A publisher to `path`, or to standard output for None. Opening a named pipe waits for its reader.

    An older file is replaced only from the first frame on, so a session that fails to start loses nothing.
    """
    name = "standard output" if path is None else str(path)
    try:
        descriptor = os.dup(sys.stdout.fileno()) if path is None else os.open(path, _OPEN_FLAGS, 0o666)
    except OSError as failure:
        raise FileError(f"cannot write to {name}: {failure.strerror}; choose another place") from failure
    publisher = Publisher(descriptor, name, replaces=path is not None)
    try:
        _prepare_link(descriptor)
        yield publisher
    finally:
        publisher.finish()
        os.close(descriptor)


def _prepare_link(descriptor: int) -> None:
    if sys.platform != "win32" and os.isatty(descriptor):
        import tty

        tty.setraw(descriptor)  # or the serial driver would turn each byte 0A into two
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # not a pipe
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 1)  # one page: a slow reader would lag by all that it holds
