"""A fast, frame-exact PyTorch data loader for video models.

`__init__.pyi` lists the public names. Each is imported when first used, so `import clipfeed` is cheap.
"""

import lazy_loader as _lazy

__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
