"""A private JACK server on the dummy driver, and clients that stand in for microphones and for a room.

PortAudio lists each client as an audio device. Run as a script, this file is such a client.
"""

import fcntl
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

PATIENCE = 300
MOST_SERVERS = 8


class JackServer:
    def __init__(self, rate, period, folder, stack):
        name = _free_name(stack)
        self.folder, self._stack = folder, stack
        # Clients that outlive the server leave their semaphores behind.
        stack.callback(lambda: [left.unlink() for left in Path("/dev/shm").glob(f"jack*_{name}_*")])
        self.environment = os.environ | {
            "JACK_DEFAULT_SERVER": name,
            "JACK_NO_START_SERVER": "1",
            "JACK_NO_AUDIO_RESERVATION": "1",
        }
        # Synchronous, and patient with slow clients: on a busy machine a cycle comes late, but is never lost.
        server = ["jackd", "--name", name, "--no-realtime", "--sync", "--timeout", "30000"]
        driver = ["-d", "dummy", "-r", str(rate), "-p", str(period), "-C", "7", "-P", "1"]
        log = folder / "jackd.log"
        with log.open("w") as file:
            self.process = self.start([*server, *driver], stdout=file, stderr=file)
        deadline = time.monotonic() + PATIENCE
        while subprocess.run(["jack_lsp"], env=self.environment, capture_output=True).returncode:
            assert self.process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)

    def start(self, program, **options):
        """A process that sees this server, and that ends with it."""
        process = subprocess.Popen(list(map(str, program)), env=self.environment, **options)
        self._stack.enter_context(process)
        self._stack.callback(_end, process)
        return process

    def dpanc(self, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return self.start([sys.executable, "-m", "dpanc", *arguments], **(pipes | options))

    def add_microphones(self, sound):
        """The audio device `microphones`, whose inputs hear (channels, N) `sound` over and over."""
        self._add("microphones", sound)

    def add_room(self, paths):
        """The audio device `room`, whose inputs hear its outputs through (inputs, outputs, taps) `paths`.

        It takes the server off the clock, since JACK reports a late cycle as a dropout and a measurement refuses those.
        """
        self._add("room", paths)

    def _add(self, name, array):
        np.save(self.folder / f"{name}.npy", array.astype("f4"))
        client = self.start([sys.executable, __file__, name, self.folder / f"{name}.npy"], stdout=subprocess.PIPE)
        assert client.stdout.readline() == b"ready\n"


@contextmanager
def jack_server(rate, period, folder):
    with ExitStack() as stack:
        yield JackServer(rate, period, folder, stack)


def _free_name(stack):
    """JACK lists eight servers at most, and a killed one stays listed until its name is used again: so names recur."""
    for slot in range(MOST_SERVERS):
        name = f"dpanc-test-{os.getuid()}-{slot}"
        lock = stack.enter_context(Path(tempfile.gettempdir(), f"{name}.lock").open("w"))  # noqa: SIM115
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return name
    raise AssertionError("too many test servers are running")


def _end(process):
    process.terminate()
    try:
        process.wait(20)
    except subprocess.TimeoutExpired:
        process.kill()


def find_start(captured, sound):
    """How many samples of a (channels, n) capture came before JACK had connected every port, if any did, and where
    in the looped `sound` the capture begins."""
    unconnected = int(captured.all(axis=0).argmax())
    matches = (sound[: len(captured)].astype("f4") == captured[:, [unconnected]]).all(axis=0)
    return unconnected, int(np.flatnonzero(matches)[0]) - unconnected


def _serve(name, array):
    import jack

    client = jack.Client(name, no_start_server=True)
    sources = [client.outports.register(f"out{index}") for index in range(len(array))]
    sinks = [client.inports.register(f"in{index}") for index in range(array.shape[1])] if name == "room" else []
    position, past = 0, np.zeros((len(sinks), array.shape[-1] - 1))

    @client.set_process_callback
    def process(frames):
        nonlocal position, past
        if sinks:
            played = np.hstack([past, [port.get_array() for port in sinks]])
            past = played[:, frames:]
            time.sleep(frames / client.samplerate / 2)
            block = [sum(np.convolve(x, h, "valid") for x, h in zip(played, row, strict=True)) for row in array]
        else:
            block = array.take(np.arange(position, position + frames) % array.shape[1], axis=1)
            position += frames * bool(sources[0].number_of_connections)  # the sound waits for a listener
        for port, samples in zip(sources, block, strict=True):
            port.get_array()[:] = samples

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with client:
        if sinks:
            client.set_freewheel(True)
        print("ready", flush=True)
        while True:
            signal.pause()


if __name__ == "__main__":
    _serve(sys.argv[1], np.load(sys.argv[2]))
