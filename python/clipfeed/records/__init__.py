"""What is known of one sample: its record, that as Arrow columns, and the probes that make it."""
