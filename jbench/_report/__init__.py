"""The version 1 report: writing, reading and auditing it."""
