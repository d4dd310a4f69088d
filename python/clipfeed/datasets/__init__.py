"""Datasets with the interfaces of existing training scripts."""
