"""``compare_models``: a whole model and its port, layer by layer."""
