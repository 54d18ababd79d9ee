"""Why a tensor is wrong: hypotheses, each named only if it also predicts fresh inputs."""
