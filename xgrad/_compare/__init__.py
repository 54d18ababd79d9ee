"""``xgrad compare`` and ``xgrad bench``, from a request to a stored run."""
