"""Find pretrained weights. Missing weights are an error, never a silent random start."""

import os
from pathlib import Path

from cxrstack.errors import UserError
from cxrstack.files import file_digest
from cxrstack.networks.backbone import Timm
from cxrstack.networks.settings import HUB_PREFIX, NetworkSettings


def weights_file(settings: NetworkSettings) -> Path | None:
    """The file, downloaded if need be. None for Keras's own, which Keras fetches as it builds."""
    if settings.weights == "keras":
        return None
    if settings.weights.startswith(HUB_PREFIX):
        return _download(settings.weights.removeprefix(HUB_PREFIX))
    if settings.weights == "huggingface" and isinstance(settings.layout, Timm):
        return _download(settings.layout.repository)
    if not (path := settings.weights_path) or not path.is_file():
        raise UserError(f"The weights file {path} does not exist: correct the model's `weights`.")
    if settings.weights_hash and settings.weights_hash != file_digest(path):
        raise UserError(f"The weights file {path} has changed: use `cxrstack run` to take it up.")
    return path


def unreachable(source: str, extension: str) -> UserError:
    return UserError(
        f"The pretrained weights {source} could not be downloaded: check the connection, "
        f"or set the model's `weights` to a {extension} file."
    )


def _download(repository: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, "model.safetensors")
        if isinstance(cached, str):
            return Path(cached)
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub, its HTTP client and the disk each raise their own
        raise unreachable(f"{repository} on Hugging Face", ".safetensors") from error
