"""The backend for tracks. It traces each arm, and compiles, schedules and caches its runs."""
