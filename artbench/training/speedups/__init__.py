"""Quicker ways to compute what plain PyTorch computes."""
