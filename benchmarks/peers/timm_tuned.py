"""A timm network, fine-tuned whole: bfloat16, channels last, and one cycle that fills the time."""

import math
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import timm
import torch
from PIL import Image
from task import ARGUMENTS, PARTS, RANDOM, SPLIT, augmented, framed, report

BATCH, RATE, WARM_UP = 16, 1e-3, 0.2

torch.manual_seed(0)
torch.set_flush_denormal(True)
with ThreadPoolExecutor() as pool:
    images = list(pool.map(lambda path: Image.open(path).convert("L"), SPLIT.path))
classes = SPLIT.label.nunique()
model = timm.create_model(ARGUMENTS.model, pretrained=True, num_classes=classes, in_chans=1)
model = model.to(memory_format=torch.channels_last)
torch.nn.init.zeros_(model.get_classifier().weight)
optimizer = torch.optim.AdamW(model.parameters(), RATE, weight_decay=0.01, fused=True)


def logits(rows, prepare) -> torch.Tensor:
    pixels = torch.from_numpy(np.stack([prepare(images[row]) for row in rows]))[:, None]
    with torch.autocast("cpu", torch.bfloat16):
        return model((pixels - 114.0) / 57.6).float()


def batches():
    rows = PARTS["train"].index
    while True:
        yield from RANDOM.permutation(rows)[: len(rows) // BATCH * BATCH].reshape(-1, BATCH)


@torch.inference_mode()
def predict(part) -> np.ndarray:
    chunks = np.array_split(part.index, math.ceil(len(part) / BATCH))
    return np.concatenate([logits(rows, framed).argmax(1).numpy() for rows in chunks])


started = time.monotonic()
for rows in batches():
    if (done := (time.monotonic() - started) / ARGUMENTS.seconds) >= 1:
        break
    falling = (1 + math.cos(math.pi * max(0, done - WARM_UP) / (1 - WARM_UP))) / 2
    optimizer.param_groups[0]["lr"] = RATE * min(0.04 + done / WARM_UP, falling)
    labels = torch.tensor(SPLIT.label[rows].to_numpy())
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(logits(rows, augmented), labels).backward()
    optimizer.step()
model.eval()
report(predict)
