"""The C++ extension. Each topic is a submodule, described by the stub of its name."""

class FormatError(Exception):
    """Bytes break their format or a limit. The message gives the cause but not the file."""
