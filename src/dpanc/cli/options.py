"""Options that several commands share. Channels are numbered from 0."""

from pathlib import Path
from typing import Annotated

from typer import Option

DeviceOption = Annotated[
    str, Option("--device", "-d", help="A preset (ring6) or a device file; NAME@16000 sets its rate.")
]
KeepOption = Annotated[list[str], Option("--keep", "-k", help="Degrees to keep, or a sector (350..10). Repeatable.")]
MethodOption = Annotated[
    str, Option("--method", help="solver, network, wiener, ssanc, hear-through, fxlms, module:name.")
]
ModelOption = Annotated[Path | None, Option("--model", help="Your own trained network, an ONNX file.")]
WeightOption = Annotated[float, Option("--weight", help="λ: more keeps the desired sound better and cancels less.")]
TapsOption = Annotated[int | None, Option("--taps", help="Design for this many taps on each channel.")]
ChannelsOption = Annotated[str | None, Option("--channels", help="The references in order, from 0: 0,2,4 or 0-5.")]
ErrorChannelOption = Annotated[int | None, Option("--error-channel", help="The error microphone's channel, from 0.")]
StartOption = Annotated[float, Option("--start", help="Seconds to skip.")]
DurationOption = Annotated[float | None, Option("--duration", help="Seconds to use.")]
SeedOption = Annotated[int, Option("--seed", min=0, help="The same seed gives the same result.")]
JsonOption = Annotated[bool, Option("--json", help="Print the result as JSON.")]
