"""The six steps, and the work folder that they share."""
