"""Owns the disk: what is kept between restarts, its format, and how it is saved."""
