"""The default method: objective (16), solved from the mixture and the device's responses."""

from dpanc.methods.solver.estimator import Solver

__all__ = ["Solver"]
