"""What the four framework files share."""

import json

import numpy as np

# A spread so small that any usual epsilon shows in a normalized value.
SPREAD = 0.01


def epsilon(normalized):
    """Return the epsilon under the root that turns SPREAD into this value."""
    return (SPREAD / normalized) ** 2 - SPREAD**2


def report(**readings):
    print(json.dumps({k: np.asarray(v, float).ravel().tolist() for k, v in readings.items()}))
