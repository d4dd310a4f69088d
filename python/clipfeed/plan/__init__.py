"""Which clips go into which batch on which rank. Pure functions of shapes and settings; no I/O."""
