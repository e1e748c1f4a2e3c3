"""A bank as files for a DSP or another tool."""

from dpanc.hardware.export.write import FORMATS, Export, export

__all__ = ["FORMATS", "Export", "export"]
