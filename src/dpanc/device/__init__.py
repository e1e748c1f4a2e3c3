"""A device: one ear, with its microphones, loudspeaker and acoustic paths."""

from dpanc.device.core import Device
from dpanc.device.propagation import FreeField, MeasuredField

__all__ = ["Device", "FreeField", "MeasuredField"]
