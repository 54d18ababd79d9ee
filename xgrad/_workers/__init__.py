"""Running adapters in processes of their own.

``worker``, ``discovery`` and ``environments`` are xgrad's side. The other modules run inside a
worker, which may have only NumPy 1.23 and its framework.
"""
