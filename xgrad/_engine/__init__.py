"""Running cases on backends and judging what comes back."""
