"""Passes that every schedule gets after its last step."""
