"""A reader for each annotation format, all giving one dataset type; the built-in sample; downloads."""
