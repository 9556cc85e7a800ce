"""The alert rules and runbooks. `make generated` writes `rules/` from the modules here."""
