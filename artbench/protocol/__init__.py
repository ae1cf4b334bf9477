"""The benchmark's rules, as data."""
