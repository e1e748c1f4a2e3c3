"""Sources, corpora, scenes and rooms: the sound with control off."""

from dpanc.simulation.corpus import Corpus, Recordings
from dpanc.simulation.hardware import Hardware, Outage
from dpanc.simulation.layouts import GROUPS, Clip
from dpanc.simulation.recorded import AudioFile, Waveform
from dpanc.simulation.room import Room
from dpanc.simulation.scene import Rendering, Scene
from dpanc.simulation.sound import OneOf, Sound
from dpanc.simulation.source import Source
from dpanc.simulation.specification import as_sound, as_source
from dpanc.simulation.synthetic import SYNTHETIC, tone

__all__ = [
    "GROUPS",
    "SYNTHETIC",
    "AudioFile",
    "Clip",
    "Corpus",
    "Hardware",
    "OneOf",
    "Outage",
    "Recordings",
    "Rendering",
    "Room",
    "Scene",
    "Sound",
    "Source",
    "Waveform",
    "as_sound",
    "as_source",
    "tone",
]
