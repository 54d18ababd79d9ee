"""``xgrad matrix``: its configuration and plan, resuming, and Dask."""
