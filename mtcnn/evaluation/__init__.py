"""Scores, recall after each stage, and pictures of the mistakes. Scoring sees only detections and ground truth."""
