"""The parts of the PyTorch worker."""
