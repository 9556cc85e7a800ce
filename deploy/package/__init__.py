"""Builds the deb, the rpm and the tarball, each with its own Python. Run `make package`."""
