"""Synthetic requests for inference benchmarks: lengths, delays, tokens and JSON lines."""

from clipfeed.requests.distributions import (
    get_exponential_dist_delays,
    get_list_of_delays,
    get_norm_dist_lengths,
    get_unif_dist_lengths,
)
from clipfeed.requests.jsonl import generate_multimodal_dataset, generate_text_dataset, write_dataset_to_file
from clipfeed.requests.sampling import gen_random_tokens, sample_tokens

__all__ = [
    "gen_random_tokens",
    "generate_multimodal_dataset",
    "generate_text_dataset",
    "get_exponential_dist_delays",
    "get_list_of_delays",
    "get_norm_dist_lengths",
    "get_unif_dist_lengths",
    "sample_tokens",
    "write_dataset_to_file",
]
