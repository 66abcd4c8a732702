"""An environment doctor and install resolver for PyTorch on TPUs."""

from doctor.version import __version__

__all__ = ["__version__"]
