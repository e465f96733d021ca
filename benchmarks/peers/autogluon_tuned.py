"""AutoGluon's image classifier, with settings for a CPU. It refuses bfloat16 there."""

import statistics
import tempfile
import timeit

import timm
import torch
from autogluon.multimodal import MultiModalPredictor
from task import ARGUMENTS, PARTS, augmented, framed, report

BATCH, VALIDATED = 16, 256
TRAINING_SHARE = 0.85  # of the time: the rest goes to reading, validating and saving


def epochs_that_fit(images: int) -> int:
    """So that its cosine schedule ends about when its time does."""
    model = timm.create_model(ARGUMENTS.model)
    pixels = torch.rand(BATCH, 3, ARGUMENTS.size, ARGUMENTS.size)
    seconds = timeit.repeat(lambda: model(pixels).sum().backward(), number=1, repeat=5)
    epoch = images / BATCH * statistics.median(seconds)
    return max(1, round(TRAINING_SHARE * ARGUMENTS.seconds / epoch))


train = PARTS["train"][["path", "label"]]
settings = {
    "model.timm_image.checkpoint_name": ARGUMENTS.model,
    "model.timm_image.image_size": ARGUMENTS.size,
    "model.timm_image.train_transforms": [augmented],
    "model.timm_image.val_transforms": [framed],
    "env.batch_size": BATCH,
    "env.per_gpu_batch_size": BATCH,
    "env.num_workers": 0,
    "env.num_workers_inference": 0,
    "optim.lr": 1e-3,
    "optim.max_epochs": epochs_that_fit(len(train)),
    "optim.val_check_interval": 0.5,
    "optim.top_k": 1,
}
with tempfile.TemporaryDirectory() as folder:
    predictor = MultiModalPredictor(
        "label", path=f"{folder}/model", presets="medium_quality", enable_progress_bar=False
    )
    predictor.fit(
        train,
        tuning_data=PARTS["holdout"][["path", "label"]].sample(VALIDATED, random_state=0),
        time_limit=round(ARGUMENTS.seconds),
        hyperparameters=settings,
    )
    report(lambda part: predictor.predict(part[["path"]]).to_numpy())
