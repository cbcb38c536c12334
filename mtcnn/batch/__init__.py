"""`mtcnn detect`: many inputs, their output files, and going on after a kill."""
