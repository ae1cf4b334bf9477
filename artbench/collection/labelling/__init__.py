"""`artbench fit`, `predict` and `explain`."""
