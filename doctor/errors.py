"""The one error that means "could not run"."""


class DoctorError(Exception):
    """The doctor could not do what was asked. The message is one line that names the cause."""
