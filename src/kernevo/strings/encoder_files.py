"""A text encoder's two files, from a folder or from huggingface.co."""

import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kernevo.errors import InputError, optional

#: The first of these files that exists is used. A quantised network is a quarter of the size, and over twice as fast.
_NETWORKS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_SECONDS_TO_ANSWER = 10


class EncoderFiles(NamedTuple):
    """`title` is a name and commit on huggingface.co, or a folder's own name."""

    title: str
    network: Path
    tokenizer: Path


def files_from(source: str) -> EncoderFiles:
    """Finds or downloads an encoder's files. `source` is an absolute path, NAME or NAME@REVISION."""
    is_folder = os.path.isabs(source)
    if is_folder and not os.path.isdir(source):
        raise InputError(f"The text encoder {source!r} is no folder.")
    find = _in_folder if is_folder else _from_hub
    tokenizer = find(source, _TOKENIZER)
    network = tokenizer and next(filter(None, (find(source, file) for file in _NETWORKS)), None)
    if not tokenizer or not network:
        raise InputError(f"{source!r} has no {_NETWORKS[1] if tokenizer else _TOKENIZER}, which a text encoder needs.")
    folder = tokenizer.parent.name  # in the hub's cache, it is the commit
    return EncoderFiles(folder if is_folder else f"{source.partition('@')[0]}@{folder}", network, tokenizer)


def _in_folder(folder: str, file: str) -> Path | None:
    path = Path(folder, file)
    return path if path.is_file() else None


def _from_hub(source: str, file: str) -> Path | None:
    """Downloads a file unless it is cached, or returns None if the encoder has no such file."""
    hub = optional("huggingface_hub", "text")
    name, _, revision = source.partition("@")
    try:
        if cached := hub.try_to_load_from_cache(name, file, revision=revision or None):
            return Path(cached) if isinstance(cached, str) else None  # a marker says that there is no such file
        hub.model_info(name, timeout=_SECONDS_TO_ANSWER)  # with no network, a download would try for half a minute
        with suppress(hub.errors.RemoteEntryNotFoundError):  # its base class also covers a lost connection
            return Path(hub.hf_hub_download(name, file, revision=revision or None))
        return None
    except Exception as problem:  # the hub's client, its HTTP library and the file system each raise their own kinds
        command = ["hf", "download", name, *(["--revision", revision] if revision else []), "--local-dir", "encoder"]
        raise InputError(
            f"The text encoder {name!r} could not be downloaded from huggingface.co ({type(problem).__name__}). Where "
            f"there is a network, run `{shlex.join(command)}`, and give that folder as --text-encoder (text_encoder)."
        ) from None
