"""Other projects' weights and APIs."""
