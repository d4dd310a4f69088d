"""Other trainers: their loops, settings and caches. A framework is imported only once the script has it."""
