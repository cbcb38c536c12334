"""One training loop, and an engine for each framework."""
