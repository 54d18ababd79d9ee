"""The tables of a run, their storage, and what follows from them."""
