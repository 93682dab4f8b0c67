"""What an idea trains: its recipe as a `Learner`, and the record of that for a report."""
