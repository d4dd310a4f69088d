"""Where bytes live: files, tar members and URLs, and how files are written safely."""
