"""Follows the files under some globs, through rotation.

`listing` finds the files, `survey` decides where each is to be read from, `turns` which is read
next, and `source` reads.
"""
