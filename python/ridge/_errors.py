"""The errors of the C API, as exceptions."""


class Error(Exception):
    """The base of everything that Ridge raises. The message names the cause."""


class UsageError(Error, ValueError):
    """An argument or an option is wrong."""


class InputError(Error, ValueError):
    """A file, a text or a request is malformed, unsupported or past a limit."""


class ContextError(InputError):
    """The input does not fit the model's context."""


class IoError(Error, OSError):
    """The file system or the network failed."""


class DeviceError(Error):
    """A device is missing, too small, or failed."""
