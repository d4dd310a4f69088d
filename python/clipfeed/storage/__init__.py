"""Where bytes live: files and URLs, and how files are written safely."""
