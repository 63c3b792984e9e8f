"""The back end: from vectors of any origin to log-likelihood ratios."""

import lazy_loader

# Names load on first use (see __init__.pyi), so that scoring with a stored model never imports scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
