"""Evaluation on one core, beside the time that it is allowed."""

from functools import partial

import dpanc
from dpanc.experiments.evaluate import evaluate

ALLOWED = "a minute for 3,300 cases"
PAIR = ["solver", "network"]


def run(bench):
    ring = dpanc.Device.load("ring6")
    bench.call("`evaluate`, solver and network", "110 cases", partial(evaluate, PAIR, ring, cases=110), ALLOWED, 2.0)

    slow = partial(evaluate, ["ssanc", "hear-through"], ring, cases=44)
    stored = partial(slow, output=bench.folder / "stored")
    stored()
    bench.call("`evaluate`, resumed", "44 finished cases", stored, "the same from the start", slow)

    if bench.large:  # a command that is timed twice would resume, so these are timed once, compiling included
        arguments = ["evaluate", "--method", "solver", "--method", "network", "--cases", 3300, "--jobs", 1]
        bench.command("evaluate, solver and network, cold", "3,300 cases", arguments, "a minute", 60, cold=True)
        arguments = ["reproduce", "--quick", "--jobs", 1]
        bench.command("reproduce --quick, cold", "no data", arguments, "three minutes", 180, cold=True)
