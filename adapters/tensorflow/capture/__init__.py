"""Running TensorFlow functions op by op: to record them as programs, or to watch them."""
