"""`artbench report`: a paper's tables and figures, from the site's own rows, tests and charts."""
