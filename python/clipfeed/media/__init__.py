"""From a video's bytes to its frames. Probing and verifying import no torch."""
