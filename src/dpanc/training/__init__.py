"""Training the network. The only part of the package that imports PyTorch."""
