"""Follows the files under some globs, through rotation.

`source` runs the loop. `listing` finds the files, `rescan` decides where each is to be read from,
and `reader` reads them. `rescan` opens with an account of rotation.
"""
