"""The paper's network at inference time. `dpanc.training` makes its models."""

from dpanc.methods.network.method import SHIPPED, Network, model_name
from dpanc.methods.network.model_file import TrainedModel, load_model

__all__ = ["SHIPPED", "Network", "TrainedModel", "load_model", "model_name"]
