"""The C++ extension. Each topic is a submodule, described by the stub of its name."""
