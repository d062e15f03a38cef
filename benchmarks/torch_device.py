"""Puts the PyTorch peers on the GPU if there is one, as JAX puts itself."""

import torch

if torch.cuda.is_available():
    torch.set_default_device("cuda")


def wait() -> None:
    """Returns when the work that was queued is done."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
