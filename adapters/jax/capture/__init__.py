"""Capturing a reference as a program. Only ``xgrad.check`` imports these modules."""
