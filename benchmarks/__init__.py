"""Speed beside peers: `python -m benchmarks`. Each `bench_*` module has `run(bench)`."""
