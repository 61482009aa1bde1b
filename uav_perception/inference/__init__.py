"""CPU and CUDA back ends."""
