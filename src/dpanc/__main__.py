"""`python -m dpanc`, which is also how `torchrun -m dpanc train` starts."""

from dpanc.cli.main import main

main()
