"""A table of runs that were made elsewhere: its columns' roles, its rows, and the pairs that they give."""
