"""Train one base model. Stopped and started again, it ends as an unbroken run would."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cxrstack.cache import RESUME, WorkCache
from cxrstack.data.dataset import Dataset, ImageLoader
from cxrstack.data.images.framing import frame
from cxrstack.errors import UserError
from cxrstack.files import code_digest, digest, published, write_bytes
from cxrstack.networks.device import Device
from cxrstack.networks.engine import Arrays
from cxrstack.networks.exporting import export_network
from cxrstack.networks.fast_copy import BATCH, run
from cxrstack.networks.network import build_network, split_frozen
from cxrstack.networks.runtime import keras
from cxrstack.parallel import chunks, prefetch
from cxrstack.terminal import progress, say
from cxrstack.training.estimate import Estimate
from cxrstack.training.history import VALIDATION_LOSS, History, figures, losses
from cxrstack.training.resuming import ResumePoint
from cxrstack.training.sampling import Sampler, steps_per_epoch, validation_part
from cxrstack.training.schedules import Progress
from cxrstack.training.settings import ModelSettings
from cxrstack.training.stepping import Stepper
from cxrstack.training.views import View, Views

CODE = code_digest(Path(__file__).parent)


class Trainer:
    def __init__(
        self,
        name: str,
        settings: ModelSettings,
        dataset: Dataset,
        load: ImageLoader,
        seed: int,
        cache: WorkCache,
    ):
        self.name, self.settings, self.dataset, self.cache = name, settings, dataset, cache
        self.device = Device.choose(settings.precision, settings.batch_size)
        self.train, self.validation = dataset.part("train"), validation_part(dataset, settings)
        self.steps = steps_per_epoch(len(self.train), settings)

        own_seed = int(digest(name, seed), 16) % 2**31
        keras.utils.set_random_seed(own_seed)
        self.network = build_network(settings, len(dataset.classes))
        export_network(self.network)  # a layer that it lacks is better found now
        if self.device.gpus:
            some = [frame(load(key), settings.size, settings.fit) for key in self.train.image[:4]]
            self.device.check(self.network, np.stack(some, dtype=np.float32))
        front, self.trained_part = split_frozen(self.network)
        self.step = Stepper(self.trained_part, settings, self.device)
        self.sampler = Sampler.start(len(self.train), own_seed)
        self.views = Views(settings, load, front, self.device, cache)
        run_of = name, settings.model_dump(), dataset.hash, seed
        self.key = digest(CODE, self.views.front_key, len(self.device.gpus), *run_of)
        self.resume = ResumePoint(cache.path(RESUME, self.key), self.step.model, self.sampler)

    def fit(
        self,
        folder: Path,
        report: Callable[[History], None],
        others: Mapping[str, ModelSettings] | None = None,
    ) -> History:
        """Write each member as Keras and as ONNX. `report` gets the history after each epoch.

        `others` are the run's other models, whose time is estimated too.
        """
        with self.cache.lock(self.key):
            history = self.resume.restore()
            start = f"resuming after epoch {len(history)}" if history else "training"
            say(f"{self.name}: {start} on {len(self.train):,} images ({self.device}).")
            left = sum(self.steps[len(history) :])
            keys, labels = self.train.image.tolist(), self.train.label.to_numpy()
            counts = self.views.counts(keys, labels, self.name)
            estimate = Estimate(self.name, self.settings, others or {}, self.dataset)
            steps = estimate.timed(self._steps(history, counts, report), left, len(history))
            for _ in progress(steps, f"{self.name}, training", left):
                pass
            report(history)
            members = self.settings.members(self.name)
            for member, epoch in zip(members, kept_epochs(self.settings, history), strict=True):
                self.trained_part.set_weights(self.resume.weights(epoch))
                with published(folder / f"{member}.keras") as draft:
                    self.network.save(draft)
                write_bytes(folder / f"{member}.onnx", export_network(self.network))
        return history

    def _steps(
        self,
        history: History,
        counts: NDArray[np.int64] | int | None,
        report: Callable[[History], None],
    ) -> Iterator[None]:
        """Train the epochs that `history` lacks and add them to it, yielding after each step."""
        settings, keys = self.settings, self.train.image.tolist()
        labels, weights = self.train.label.to_numpy(), self.dataset.weights(self.train)
        for epoch in range(len(history), settings.epochs):
            order = self.sampler.draw(epoch, self.steps[epoch], settings.batch_size)
            numbers = self.sampler.views(counts).tolist()
            wanted = [[(keys[row], numbers[row]) for row in rows] for rows in order]
            batches = self._batches(wanted, keep=settings.views is not None)
            rates, outputs = self._rates(epoch, history), []
            for rows, inputs, rate in zip(order, batches, rates, strict=True):
                outputs.append(self.step(inputs, labels[rows], weights[rows], rate))
                self._check_finite(outputs[-1].sum(), epoch)
                yield

            rows, logits = order.ravel(), np.concatenate(outputs)
            self.sampler.record(rows, losses(logits, labels[rows]))
            trained = figures("train", logits, labels[rows], weights[rows])
            history.append(
                {"epoch": epoch + 1, "learning_rate": rates[0]} | trained | self._validate()
            )
            self._check_finite(history[-1][VALIDATION_LOSS], epoch)
            self.resume.save(history, kept_epochs(settings, history))
            report(history)

    def _batches(self, wanted: Sequence[Sequence[View]], keep: bool) -> Iterator[Arrays]:
        return prefetch(lambda views: self.views.batch(views, keep), wanted, threads=1)

    def _rates(self, epoch: int, history: History) -> list[float]:
        before, count, total = sum(self.steps[:epoch]), self.steps[epoch], sum(self.steps)
        seen = [row[VALIDATION_LOSS] for row in history]
        points = (
            Progress(epoch, self.settings.epochs, step / count, (before + step) / total, seen)
            for step in range(count)
        )
        return [self.settings.schedule.rate(self.settings.learning_rate, at) for at in points]

    def _validate(self) -> dict[str, float]:
        plain = [(key, 0) for key in self.validation.image]
        batches = self._batches(chunks(plain, BATCH), keep=True)
        logits = np.concatenate([run(self.step.model, inputs)[0] for inputs in batches])
        labels = self.validation.label.to_numpy()
        return figures("validation", logits, labels, self.dataset.weights(self.validation))

    def _check_finite(self, value: float, epoch: int) -> None:
        if not np.isfinite(value):
            raise UserError(f"{self.name} diverged in epoch {epoch + 1}: lower its learning_rate.")


def kept_epochs(settings: ModelSettings, history: History) -> list[int]:
    """The epochs, counted from 1, whose weights become members of the ensemble."""
    if settings.keep == "best":
        return [int(np.argmin([row[VALIDATION_LOSS] for row in history])) + 1]
    return settings.snapshot_epochs or [settings.epochs]
