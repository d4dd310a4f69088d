"""Tensors in .pt, .npy and .safetensors files, read in part and without running anything a file says."""

from clipfeed.storage.tensors.describe import describe_tensors
from clipfeed.storage.tensors.stored import Described, StoredTensor
from clipfeed.storage.tensors.window import read_tensor

__all__ = ["Described", "StoredTensor", "describe_tensors", "read_tensor"]
