"""The public calls, such as `compare`. Each makes a plan, runs it, and hands back a result."""
