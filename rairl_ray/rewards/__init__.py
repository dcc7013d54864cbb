"""Saved rewards, a file for each kind: how it is fitted, applied and stored.

Names are imported on first use, so that checking a method's options needs no torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
