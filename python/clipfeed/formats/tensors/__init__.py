"""Tensors in .pt, .npy and .safetensors files, read in part and without running anything a file says."""

from clipfeed.formats.tensors.describe import describe_tensors
from clipfeed.formats.tensors.stored import Described, StoredTensor
from clipfeed.formats.tensors.window import read_tensor

__all__ = ["Described", "StoredTensor", "describe_tensors", "read_tensor"]
