"""A stand-in for the sounddevice module, for what a real server cannot be made to do on cue."""

import threading
import time
from types import SimpleNamespace

import numpy as np

BLOCK = 512


class FakePortAudio:
    """Its inputs hear `sound` (channels, N) once, plus `gain` times the first output; then the card vanishes.

    `troubled` holds the numbers of the callbacks, counted over all streams, that report a dropout.
    """

    class PortAudioError(Exception):
        pass

    def __init__(self, sound, *, rate=8000, gain=0.0, troubled=(), pause=0.002):
        self.sound, self.rate, self.gain, self.troubled, self.pause = sound, rate, gain, troubled, pause
        self.cards = [("Studio 8", 8, 2), ("Studio 8 Monitor", 2, 2), ("Webcam", 1, 0)]
        self.default = SimpleNamespace(device=[0, 0])
        self.streams, self.callbacks = [], 0

    def query_devices(self):
        shared = {"hostapi": 0, "default_samplerate": float(self.rate)}
        return [
            {"index": index, "name": name, "max_input_channels": ins, "max_output_channels": outs, **shared}
            for index, (name, ins, outs) in enumerate(self.cards)
        ]

    def query_hostapis(self, index):
        return {"name": "Fake"}

    def check_input_settings(self, device, channels, samplerate):
        if samplerate not in (self.rate, 96_000):
            raise self.PortAudioError("Invalid sample rate")

    check_output_settings = check_input_settings

    def InputStream(self, channels, callback, **_):
        return self.Stream((channels, 1), lambda heard, out, *rest: callback(heard, *rest))

    def Stream(self, channels, callback, **_):
        self.streams.append(_Stream(self, *channels, callback))
        return self.streams[-1]

    def _exit_handler(self):
        pass


class _Stream(threading.Thread):
    def __init__(self, card, inputs, outputs, callback):
        super().__init__(daemon=True)
        self.card, self.inputs, self.callback = card, inputs, callback
        self.played, self.active = np.zeros((BLOCK, outputs), "f4"), True
        self.peaks = np.zeros(outputs)

    def run(self):
        card = self.card
        for start in range(0, card.sound.shape[1], BLOCK):
            heard = card.sound[: self.inputs, start : start + BLOCK].T.astype("f4")
            heard = heard + (card.gain * self.played[: len(heard), :1]).clip(-1, 1)
            self.callback(heard, self.played, len(heard), None, card.callbacks in card.troubled)
            self.peaks = np.maximum(self.peaks, np.abs(self.played).max(axis=0))
            card.callbacks += 1
            time.sleep(card.pause)
            if not self.active:
                break
        self.active = False

    def close(self):
        self.active = False
        self.join()
