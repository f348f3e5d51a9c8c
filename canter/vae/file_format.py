"""The format of an encoder's file: safetensors, with the network's config as JSON in the metadata."""

import json

import safetensors.torch
import torch

from canter.vae.network import Vae, VaeConfig

FORMAT_VERSION = 1
KEY = "canter"


def to_bytes(vae: Vae) -> bytes:
    about = {"format_version": FORMAT_VERSION, "design": vae.config.model_dump()}
    tensors = {name: tensor.cpu().contiguous() for name, tensor in vae.state_dict().items()}
    return safetensors.torch.save(tensors, {KEY: json.dumps(about)})


def header_of(content: bytes) -> dict:
    """Parse Canter's metadata, which safetensors gives only for a path. A file starts with its JSON's length."""
    end = 8 + int.from_bytes(content[:8], "little")
    if end > len(content) or content[8:9] != b"{":
        raise ValueError("it is not a safetensors file")
    metadata = json.loads(content[8:end]).get("__metadata__") or {}
    if KEY not in metadata:
        raise ValueError("it was not written by `canter vae train`")
    return dict(json.loads(metadata[KEY]))


def from_bytes(content: bytes) -> Vae:
    try:
        tensors = safetensors.torch.load(content)
    except safetensors.SafetensorError as error:
        raise ValueError(str(error)) from None
    if not all(tensor.dtype == torch.float32 and tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError("its weights are not all finite float32 numbers")
    with torch.device("meta"):  # so that a config cannot claim more memory than the file's weights take
        vae = Vae(VaeConfig.model_validate(header_of(content)["design"]))
    vae.load_state_dict(tensors, assign=True)
    return vae.requires_grad_(False)
