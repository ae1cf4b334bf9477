"""The contract that plugins meet, and finding their models and optimizers."""
