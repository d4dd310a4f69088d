"""The baseline: bucketing as training scripts write it, with Python lists and torch.

It does their work and no more: a scan of all buckets for each batch and each refill, a copy of each
sample's dict, torch's stack or cat, and a clone of the text embeddings. It never sleeps between epochs.
"""

import random

import torch


def plain_batches(loader, keys, key_of, join):
    size = loader.batch_size
    waiting = {key: [] for key in keys}
    source = iter(loader)
    while True:
        full = [key for key in waiting if len(waiting[key]) >= size]
        if full:
            key = random.choice(full)
            samples, waiting[key] = waiting[key][:size], waiting[key][size:]
            columns = {name: [sample[name] for sample in samples] for name in samples[0]}
            yield {name: join(v) if torch.is_tensor(v[0]) else v for name, v in columns.items()}
        elif (arrivals := next(source, None)) is None:
            source = iter(loader)
        else:
            for sample in arrivals:
                video = sample["video"]
                others = {name: value for name, value in sample.items() if name != "video"}
                waiting[key_of(video)].append({"video": video, **others})


def plain_images(loader, sizes):
    return plain_batches(loader, sizes, lambda video: (video.shape[-1], video.shape[-2]), torch.stack)


def plain_latents(loader, max_frames):
    for batch in plain_batches(loader, range(1, max_frames + 1), lambda video: video.shape[2], torch.cat):
        batch["text"] = {
            "prompt_embeds": batch.pop("prompt_embed").clone(),
            "prompt_attention_mask": batch.pop("prompt_attention_mask").clone(),
            "pooled_prompt_embeds": batch.pop("pooled_prompt_embed").clone(),
        }
        yield batch
