"""The drop-in replacements for five pure-Python modules. The loader imports nothing from here."""
