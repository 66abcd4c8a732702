"""An environment doctor and install resolver for PyTorch on TPUs.

`check`, `explain` and `resolve` return a `Report`. In a notebook, `%load_ext doctor` gives `%xla_doctor`.
"""

from doctor.errors import DoctorError
from doctor.version import __version__

__all__ = ["DoctorError", "Finding", "Plan", "Report", "__version__", "check", "explain", "resolve"]

# Every run of the command line imports this module, so it imports not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from doctor.api import Finding, Plan, Report, check, explain, resolve
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'doctor' has no attribute '{name}'")
        import doctor.api

        return getattr(doctor.api, name)

    def __dir__():
        return sorted({*globals(), *__all__})


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext doctor` calls."""
    from doctor.notebook.extension import load

    load(shell)


def unload_ipython_extension(shell: object) -> None:
    """What `%unload_ext doctor` calls."""
    from doctor.notebook.extension import unload

    unload(shell)
