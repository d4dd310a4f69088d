"""Fine-tunes Wan 2.1 with a LoRA, from a folder of clips and stills to weights that diffusers loads.

python examples/train_wan_lora.py Wan-AI/Wan2.1-T2V-1.3B-Diffusers my_clips/

Under torchrun the ranks share both the encoding and the training. Run it again to go on from the last
checkpoint; after a change to the folder, only the new clips and captions are encoded.
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from diffusers import AutoencoderKLWan, WanPipeline, WanTransformer3DModel
from diffusers.pipelines.wan.pipeline_wan import prompt_clean
from diffusers.training_utils import cast_training_params, free_memory
from peft import LoraConfig, get_peft_model_state_dict, set_peft_model_state_dict
from torch.nn.parallel import DistributedDataParallel
from transformers import AutoTokenizer, UMT5EncoderModel

import clipfeed

TEXT_LENGTH = 512  # Wan attends to the zeros that pad a caption, so they must be as many as when sampling
SHIFT = 3.0  # moves the noise levels towards the noisy end, as the sampler does at 480p

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument(
    "checkpoint", help="a text-to-video checkpoint for diffusers: a folder, or a name on the Hub"
)
parser.add_argument("data", help="a folder with a.mp4 or a.jpg beside a.txt, or any other source")
parser.add_argument("--output", type=Path, default=Path("build/examples/wan_lora"))
parser.add_argument("--size", type=int, nargs=2, default=[832, 480], help="also used on its side")
parser.add_argument("--frames", type=int, nargs="+", default=[1, 33, 81], help="each 4n + 1; 1 is for stills")
parser.add_argument("--variants", type=int, default=4, help="windows to keep of each clip")
parser.add_argument("--batch-size", type=int, default=1)
parser.add_argument("--epochs", type=int, default=20)
parser.add_argument("--lora-rank", type=int, default=32)
parser.add_argument("--learning-rate", type=float, default=1e-4)
parser.add_argument("--save-every", type=int, default=200, help="in steps")
args = parser.parse_args()

gpu = torch.cuda.is_available()
device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if gpu else "cpu")
dtype = torch.bfloat16 if gpu else torch.float32
if gpu:
    torch.cuda.set_device(device)
if "RANK" in os.environ:
    dist.init_process_group("nccl" if gpu else "gloo")
rank = dist.get_rank() if dist.is_initialized() else 0

width, height = args.size
loader = clipfeed.VideoLoader(
    args.data,
    sizes=sorted({(width, height), (height, width)}),
    frames=args.frames,
    fps=16,
    batch_size=args.batch_size,
    caption_dropout=0.1,
    layout="CTHW",
    dtype=torch.float32,
    pin_memory=gpu,
)
cache = clipfeed.LatentCache(args.output / "cache", loader, variants=args.variants, text_length=TEXT_LENGTH)


def encode_clips():
    vae = AutoencoderKLWan.from_pretrained(args.checkpoint, subfolder="vae").to(device)
    mean, std = (
        torch.tensor(x, device=device).view(-1, 1, 1, 1)
        for x in (vae.config.latents_mean, vae.config.latents_std)
    )

    def encode(batch):
        latents = vae.encode(batch["video"].to(device, non_blocking=True)).latent_dist.mode()
        return {"latents": ((latents - mean) / std).bfloat16()}

    cache.encode_clips(encode, encoder=f"{Path(args.checkpoint).name}/vae")


def encode_captions():
    tokenizer = AutoTokenizer.from_pretrained(args.checkpoint, subfolder="tokenizer")
    umt5 = UMT5EncoderModel.from_pretrained(args.checkpoint, subfolder="text_encoder", dtype=dtype).to(device)

    def encode(texts):
        tokens = tokenizer(
            list(map(prompt_clean, texts)),
            padding=True,
            truncation=True,
            max_length=TEXT_LENGTH,
            return_tensors="pt",
        ).to(device)
        states = umt5(tokens.input_ids, tokens.attention_mask).last_hidden_state.bfloat16()
        return [{"embeds": x[real.bool()]} for x, real in zip(states, tokens.attention_mask, strict=True)]

    cache.encode_captions(encode, encoder=f"{Path(args.checkpoint).name}/text_encoder")


# One model at a time is on the GPU, and an encoder is not even loaded if it has nothing to do.
missing = cache.missing()
if rank == 0:
    print(f"to encode: {missing.clips} clips, {missing.captions} captions")
for count, encode in ((missing.clips, encode_clips), (missing.captions, encode_captions)):
    if count:
        encode()
        free_memory()

torch.manual_seed(0)
transformer = WanTransformer3DModel.from_pretrained(
    args.checkpoint, subfolder="transformer", torch_dtype=dtype
)
transformer.requires_grad_(False).to(device).train()
transformer.enable_gradient_checkpointing()
transformer.add_adapter(
    LoraConfig(
        r=args.lora_rank, lora_alpha=args.lora_rank, target_modules=["to_q", "to_k", "to_v", "to_out.0"]
    )
)
cast_training_params(transformer, torch.float32)
optimizer = torch.optim.AdamW([x for x in transformer.parameters() if x.requires_grad], args.learning_rate)

checkpoint, step = args.output / "checkpoint.pt", 0
if checkpoint.exists():
    saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
    step = saved["step"]
    set_peft_model_state_dict(transformer, saved["lora"])
    optimizer.load_state_dict(saved["optimizer"])
    cache.load_state_dict(saved["data"], strict=False)  # clips may have been added since
model = DistributedDataParallel(transformer) if dist.is_initialized() else transformer


def save():
    if rank == 0:  # the cache's state is the same on every rank
        lora, draft = get_peft_model_state_dict(transformer), checkpoint.with_suffix(".tmp")
        torch.save(
            {"step": step, "lora": lora, "optimizer": optimizer.state_dict(), "data": cache.state_dict()},
            draft,
        )
        draft.replace(checkpoint)  # so that a kill never leaves half a file
        WanPipeline.save_lora_weights(args.output, transformer_lora_layers=lora)


def flow_matching_loss(batch):
    """Of each clip. The noise depends on the step alone, so a resumed run is the run that was stopped."""
    latents, embeds = (batch[name].to(device, non_blocking=True) for name in ("latents", "embeds"))
    random = torch.Generator(device).manual_seed(step << 16 | rank)
    noise = torch.randn(latents.shape, generator=random, device=device)
    level = torch.randn(len(latents), generator=random, device=device).sigmoid()
    level = SHIFT * level / (1 + (SHIFT - 1) * level)
    noisy = torch.lerp(latents.float(), noise, level.view(-1, 1, 1, 1, 1))
    with torch.autocast(device.type, torch.bfloat16, enabled=gpu):
        velocity = model(noisy.to(dtype), 1000 * level, embeds.to(dtype), return_dict=False)[0]
    return (velocity.float() - (noise - latents.float())).square().flatten(1).mean(1)


with clipfeed.TrainProgress(
    max_steps=args.epochs * len(cache),
    start_step=step,
    rank=rank,
    world_size=int(os.environ.get("WORLD_SIZE", 1)),
    enabled=True,
    show_all_ranks=False,
    description="Train",
) as progress:
    for epoch in range(cache.epoch, args.epochs):
        for batch in cache:
            loss = (
                flow_matching_loss(batch) * ~batch["repeat"].to(device)
            ).mean()  # a repeat only fills a place
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(transformer.parameters(), 1.0)
            optimizer.step()

            step += 1
            progress.update(step)
            progress.log(step=step, epoch=epoch, metrics={"loss": loss})
            if step % args.save_every == 0:
                save()
    save()
if dist.is_initialized():
    dist.destroy_process_group()
