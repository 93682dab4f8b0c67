"""What to run, and running it stage by stage. It ends in a table of runs."""
