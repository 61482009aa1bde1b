"""The layers that the architectures are built from, one kind to a file."""
