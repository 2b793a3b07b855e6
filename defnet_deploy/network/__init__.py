"""DEF-Net in PyTorch."""
