"""One file for each algorithm that is written with operators."""
