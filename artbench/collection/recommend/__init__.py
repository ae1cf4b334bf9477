"""`artbench recommend`: which model suits a collection."""
