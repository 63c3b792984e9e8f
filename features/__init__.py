"""Audio in, frame features out: the front end, speech detection, noise addition and synthetic speech."""

import lazy_loader

# Names load on first use (see __init__.pyi), so that a command imports only the libraries that it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
