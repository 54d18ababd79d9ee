"""``xgrad fuzz``: a search for failing cases, and one finding for each cause."""
