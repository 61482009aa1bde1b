"""Torch architectures. Running on a CPU never imports them."""
