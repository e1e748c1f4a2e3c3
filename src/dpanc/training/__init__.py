"""Training the paper's network. It needs the `train` extra, which is imported only once a run starts."""

from dpanc.training.recipe import Recipe, load_recipe
from dpanc.training.train import representative, train

__all__ = ["Recipe", "load_recipe", "representative", "train"]
