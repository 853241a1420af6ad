"""A pretrained text encoder, and the vector that it gives a text.

An encoder is an ONNX network and its `tokenizer.json`. It runs on this machine, so no text is sent anywhere.
"""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
from cachetools import LRUCache
from cachetools.func import ttl_cache

from kernevo.data.features import SparseRows
from kernevo.errors import InputError, notify, optional, quoted
from kernevo.runtime.onnx_runtime import onnx_runtime
from kernevo.strings.encoder_files import EncoderFiles, files_from
from kernevo.strings.feature_map import NO_FEATURES, CellFeatures, FeatureMap, scale_to_unit_length
from kernevo.strings.typography import well_formed

#: What `text_encoder` may be: a name on huggingface.co or a folder, None for the default, or False for none.
EncoderChoice: TypeAlias = str | os.PathLike[str] | Literal[False] | None

DEFAULT_NAME = "Xenova/all-MiniLM-L6-v2"
_DEFAULT_SOURCE = f"{DEFAULT_NAME}@751bff37182d3f1213fa05d7196b954e230abad9"
_DEFAULT_CHECKSUM = "6ea94d8f890e7e0ec326cd8e75eacdcbed9611a0c3d7cbff4e5eac08969213a8"

_WINDOW = 126  # tokens; with the two end markers, this is the length that sentence encoders are trained on
_REMEMBERED_TEXTS = 250_000
_LOADED_ENCODERS = 2
_SECONDS_BETWEEN_TRIES = 60
_FATAL_ONLY = 4  # onnxruntime's level of logging


@dataclass(frozen=True)
class TextEncoder(FeatureMap):
    """Each text's vector, of length 1: the mean of the network's last states over all of its tokens.

    Attributes
    ----------
    title : str
        Its name and commit on huggingface.co, or its folder's own name.
    checksum : str
        The SHA-256 of its network followed by its tokenizer.
    source : str or None
        Where its files may be taken from. Only the user or the default gives one, and a model file never does.
    """

    name = "embedding"
    kind = "text"
    cache = LRUCache(_REMEMBERED_TEXTS)  # separate, so that the far larger counts of words evict no vector

    title: str
    checksum: str
    source: str | None = None

    @property
    def key(self) -> str:
        return f"{self.name} {self.checksum}"

    def record(self) -> dict[str, str]:
        """What a model file stores about the encoder."""
        return {"name": self.title, "checksum": self.checksum}

    def taken_from(self, choice: EncoderChoice) -> "TextEncoder":
        """The encoder that a model file records, with the source that the user chose for it."""
        if is_none(choice):
            return self
        if choice is None:
            return DEFAULT_ENCODER if self._is_default else self
        chosen = encoder_for(choice)
        self._check_same(chosen.checksum, chosen.title)
        return replace(self, source=chosen.source)

    @property
    def _is_default(self) -> bool:
        return self.checksum == _DEFAULT_CHECKSUM

    def load(self) -> "_Network":
        """Loads the network, downloading it if need be, and verifies its checksum."""
        source = self.source
        if source and os.path.isabs(source) and not os.path.isdir(source):  # a pickle has moved to another machine
            source = _DEFAULT_SOURCE if self._is_default else None
        if source is None and self._is_default:
            raise InputError("This model needs its text encoder, so leave out --text-encoder none (text_encoder).")
        if source is None:
            raise InputError(
                f"This model needs the text encoder {self.title!r}, which kernevo runs only if you name it. If you "
                "trust it, give its name or its folder as --text-encoder, or as text_encoder in kernevo.load."
            )
        network = _network(source)
        self._check_same(network.checksum, network.title)
        return network

    def _check_same(self, checksum: str, title: str) -> None:
        if checksum != self.checksum:
            raise InputError(
                f"The files of the text encoder {title!r} are not those that are needed: their checksum differs from "
                f"that of {self.title!r}. Get that one, and give its folder as --text-encoder (text_encoder)."
            )

    def find(self, cells: Sequence[str]) -> list[CellFeatures]:
        return list(map(self.load().features, cells))

    def _weighted(self, rows: SparseRows) -> SparseRows:
        return scale_to_unit_length(rows)


DEFAULT_ENCODER = TextEncoder(_DEFAULT_SOURCE, _DEFAULT_CHECKSUM, _DEFAULT_SOURCE)


def is_none(choice: object) -> bool:
    """Whether the user wants no encoder. A value that is not an `EncoderChoice` is refused."""
    if choice is not None and choice is not False and not (isinstance(choice, str | os.PathLike) and choice):
        raise InputError(f"text_encoder is a name on huggingface.co, a folder or False, not {quoted(choice)}.")
    return choice is False or str(choice) == "none"


def encoder_for(choice: EncoderChoice) -> TextEncoder:
    """The encoder that the user chose, or the default. It is loaded now, so that any fault shows at once."""
    if is_none(choice):
        raise InputError("embedding(...) needs a text encoder, and --text-encoder (text_encoder) is none.")
    if not choice or choice == DEFAULT_NAME:
        DEFAULT_ENCODER.load()
        return DEFAULT_ENCODER
    path = Path(choice).expanduser()
    source = str(path.resolve()) if path.exists() or os.fspath(choice).startswith((".", "~")) else os.fspath(choice)
    network = _network(source)
    if network.checksum == _DEFAULT_CHECKSUM:
        return replace(DEFAULT_ENCODER, source=source)
    return TextEncoder(network.title, network.checksum, source)


def encoder_if_any(choice: EncoderChoice) -> TextEncoder | None:
    """The encoder for a search, or None if the default is unavailable. One that the user chose must load."""
    if choice is not None:
        return None if is_none(choice) else encoder_for(choice)
    if lack := _lack_of_the_default():
        notify(f"Text is compared by its words alone, and not by its meaning. {lack}")
        return None
    return DEFAULT_ENCODER


@ttl_cache(ttl=_SECONDS_BETWEEN_TRIES)
def _lack_of_the_default() -> str:
    """Why the default encoder cannot be loaded, or "" if it can.

    The answer is cached, because behind a firewall each try takes many seconds, and a comparison has many fits.
    """
    try:
        DEFAULT_ENCODER.load()
    except InputError as problem:
        return str(problem)
    return ""


@lru_cache(_LOADED_ENCODERS)
def _network(source: str) -> "_Network":
    try:  # before anything is downloaded
        optional("tokenizers", "text")
        onnx_runtime("text")
    except InputError as lack:
        raise InputError(f"The text encoder cannot run. {lack}") from None
    files = files_from(source)
    try:
        return _Network(files)
    except Exception as problem:  # onnxruntime and tokenizers raise their own kinds
        raise InputError(f"The text encoder {files.title!r} cannot be run ({quoted(problem)}).") from None


class _Network:
    """An encoder that is ready to run. Threads may share it."""

    def __init__(self, files: EncoderFiles) -> None:
        import onnxruntime
        import tokenizers

        network = files.network.read_bytes()
        tokenizer = files.tokenizer.read_bytes()
        self.title = files.title
        self.checksum = hashlib.sha256(network + tokenizer).hexdigest()

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _FATAL_ONLY
        self._session = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
        self._input_names = [each.name for each in self._session.get_inputs()]
        self._tokenizer = tokenizers.Tokenizer.from_str(tokenizer.decode()).compile()

        bare = self._tokens("a")
        marked = self._tokenizer.encode("a", padding=None, truncation=None).ids
        start = marked.index(bare[0])
        self._opening, self._closing = marked[:start], marked[start + len(bare) :]
        self._ids = np.arange(self._states(bare).shape[1])

    def features(self, cell: str) -> CellFeatures:
        """The text's vector. A long text is read in windows of equal length, and every token counts the same."""
        tokens = self._tokens(well_formed(cell))
        if not tokens:
            return NO_FEATURES
        windows = np.array_split(tokens, -(-len(tokens) // _WINDOW))
        total = sum(self._states(window.tolist()).sum(axis=0) for window in windows)
        return CellFeatures(self._ids, (total / np.linalg.norm(total)).astype(np.float16))

    def _tokens(self, text: str) -> list[int]:
        """The text's token ids. A marker such as "[SEP]" in the text is read as ordinary text."""
        options = {"add_special_tokens": False, "encode_special_tokens": True, "padding": None, "truncation": None}
        return list(self._tokenizer.encode(text, **options).ids)  # type: ignore[arg-type]

    def _states(self, tokens: list[int]) -> np.ndarray:
        """The network's last states for one window, in shape (n_tokens, width).

        Windows are never batched. A quantised network scales by the largest number in a batch, so a text's vector would
        depend on the other texts.
        """
        ids = np.array([self._opening + tokens + self._closing], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return np.asarray(self._session.run(None, {name: inputs[name] for name in self._input_names})[0][0])
