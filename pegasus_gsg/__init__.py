"""PEGASUS: gap-sentence generation and its Transformer (Zhang, Zhao, Saleh and Liu 2020).

The public names are those of __init__.pyi, which becomes `__all__`. They load on first use, so
that importing this package does not import JAX. Everything else is internal.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
