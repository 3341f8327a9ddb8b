"""Preprocessed C as located syntax."""
