"""Networks to ONNX files, and their weights back."""

import json
import logging
import warnings
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import torch
from onnxscript import ir, optimizer
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from dpanc.dsp.arrays import Array
from dpanc.errors import InputError
from dpanc.formats.files import PathLike, written_whole
from dpanc.methods.network.features import BINS
from dpanc.methods.network.model_file import FORMAT_VERSION, INPUTS, METADATA_KEY, load_model, open_session
from dpanc.training.model import Denormalised

_HALF = ".half"


def to_onnx(model: Denormalised, frames: int) -> onnx.ModelProto:
    """The graph for one scene of any length. No weight is folded, so that each keeps its name."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                model.eval(),
                _example(model, frames),
                dynamo=True,
                optimize=False,
                verbose=False,
                input_names=INPUTS,
                output_names=["spectra"],
                dynamic_shapes=({3: torch.export.Dim.DYNAMIC}, None),
            )
        assert program is not None
        _fold_constants(program.model, set(model.state_dict()))
        proto: onnx.ModelProto = program.model_proto
        open_session(proto.SerializeToString()).run(
            None, dict(zip(INPUTS, map(Tensor.numpy, _example(model, 9)), strict=True))
        )
    except Exception as failure:  # tracing runs the user's code
        cause = str(failure.__cause__ or failure).strip().partition("\n")[0]
        raise InputError(f"the network cannot be exported to ONNX for any number of frames: {cause}") from failure
    graph = proto.graph
    for part in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        del part.metadata_props[:]  # stack traces, with the paths of the machine that trained it
    del graph.value_info[:]
    return proto


def _fold_constants(graph: ir.Model, weights: set[str]) -> None:
    def unless_weighted(node: ir.Node) -> bool | None:
        return False if any(value and value.name in weights for value in node.inputs) else None

    optimizer.fold_constants(graph, should_fold=unless_weighted)
    optimizer.remove_unused_nodes(graph)


def write_model(path: PathLike, graph: onnx.ModelProto, weights: Mapping[str, Array], record: dict[str, Any]) -> None:
    """Write `graph` with these `weights`. The network's matrices are stored in half precision."""
    proto = onnx.ModelProto()
    proto.CopyFrom(graph)
    for stored in proto.graph.initializer:
        if (values := weights.get(name := stored.name)) is None:
            continue
        fits_half = values.dtype == np.float32 and np.abs(values).max(initial=0) <= np.finfo(np.float16).max
        if name.startswith("network.") and values.ndim > 1 and fits_half:
            stored.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), name + _HALF))
            proto.graph.node.insert(0, onnx.helper.make_node("Cast", [stored.name], [name], to=onnx.TensorProto.FLOAT))
        else:
            stored.CopyFrom(onnx.numpy_helper.from_array(values, name))
    with written_whole(path) as scratch:
        scratch.write_bytes(with_record(proto, record))


def with_record(proto: onnx.ModelProto, record: dict[str, Any]) -> bytes:
    """A model's bytes, and then its record with their checksum. Protocol buffers that are joined read as one."""
    del proto.metadata_props[:]
    content, metadata = bytes(proto.SerializeToString()), onnx.ModelProto()
    stamps = {"graph_bytes": len(content), "graph_crc32": zlib.crc32(content)}
    onnx.helper.set_model_props(metadata, {METADATA_KEY: json.dumps({"version": FORMAT_VERSION} | record | stamps)})
    return content + bytes(metadata.SerializeToString())


def read_weights(path: PathLike) -> dict[str, Array]:
    """A model file's weights, by their PyTorch names."""
    model = load_model(path)
    stored = onnx.load_model_from_string(model.path.read_bytes()).graph.initializer
    if any(map(onnx.external_data_helper.uses_external_data, stored)):
        raise model.damaged()
    weights = {one.name.removesuffix(_HALF): onnx.numpy_helper.to_array(one) for one in stored}
    if not all(np.isfinite(values).all() for values in weights.values()):
        raise model.damaged()
    return weights


def size_of(model: Denormalised, frames: int) -> dict[str, int]:
    """Parameters, and the multiply-accumulates of the conv and linear layers for one bank."""
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        model.eval()(*_example(model, frames))
    flops = counter.get_flop_counts()["Global"]
    layers = sum(flops.get(operator, 0) for operator in (torch.ops.aten.convolution, torch.ops.aten.addmm))
    return {"parameters": sum(map(torch.numel, model.parameters())), "multiply_accumulates": layers // 2}


def _example(model: Denormalised, frames: int) -> tuple[Tensor, Tensor]:
    return torch.zeros(1, 2 * len(model.bank_mean), BINS, frames), torch.zeros(1, 2)
