"""The evidence in words, for the prose fields of a report and for every view."""
