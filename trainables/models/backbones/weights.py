"""Finding a backbone's pretrained weights on the Hugging Face hub, or in its local cache."""

from pathlib import Path

import timm
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from segmentation_models_pytorch.encoders import encoders as smp_encoders

from spaces.catalog.backbones import Backbone, backbone_row
from spaces.errors import UserError

WAY_OUT = "Set `pretrained: false` in the space to train it from scratch, or leave it out."

_COPIES: dict[str, Path] = {}


def use_copy(name: str, path: Path) -> None:
    """Take the weights of the backbone `name` from `path`, and never ask the hub for them."""
    _COPIES[backbone_row(name).source] = path


def weights_file(backbone: Backbone) -> Path:
    """The safetensors file. The hub is asked only if the cache lacks it."""
    if backbone.source in _COPIES:
        return _COPIES[backbone.source]
    repository, filename, revision = _address(backbone)
    cached = try_to_load_from_cache(repository, filename, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, filename, revision=revision))
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        raise UserError(
            f"The pretrained weights of {backbone.title} could not be downloaded from {repository} "
            f"on the Hugging Face hub: {_cause(error)}. {WAY_OUT}"
        ) from error


def _address(backbone: Backbone) -> tuple[str, str, str | None]:
    if backbone.family == "mit":
        settings = smp_encoders[backbone.source]["pretrained_settings"]["imagenet"]
        return settings["repo_id"], "model.safetensors", settings["revision"]
    config = timm.models.get_pretrained_cfg(backbone.source)
    if config is None or not config.hf_hub_id:
        raise UserError(f"timm has no pretrained weights for {backbone.title}. {WAY_OUT}")
    repository, _, revision = config.hf_hub_id.partition("@")
    # Only safetensors: the other formats are pickles.
    filename = (config.hf_hub_filename or "pytorch_model.bin").replace("pytorch_model", "model")
    return repository, str(Path(filename).with_suffix(".safetensors")), revision or None


def _cause(error: BaseException) -> str:
    """The hub's client says "check your connection" even when the server has refused."""
    while True:
        if (response := getattr(error, "response", None)) is not None:
            return f"the server answered {response.status_code} {response.reason_phrase}"
        if error.__cause__ is None:
            return (str(error) or type(error).__name__).splitlines()[0].rstrip(".")
        error = error.__cause__
