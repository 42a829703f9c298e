"""Downloads a checkpoint from the Hugging Face Hub, or uses the cache if the Hub is down."""

import json
import logging
import re
import threading
import time
from concurrent.futures import Future
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple

from seedwise.errors import ModelError, gist
from seedwise.version import __version__

if TYPE_CHECKING:
    from huggingface_hub import ModelInfo

logger = logging.getLogger(__name__)

VOCABULARIES = ["vocab.txt", "vocab.json", "merges.txt", "*.model", "*.codes"]
TOKENIZER_SETTINGS = ["tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"]
CHAT_TEMPLATE = "chat_template.jinja"
PROCESSOR_CHAT_TEMPLATE = "chat_template.json"  # of some multimodal models
INDEX = "model.safetensors.index.json"
# In order of preference. A repository often has the same weights in several of these forms.
_WEIGHTS = ["model.safetensors", INDEX, "pytorch_model.bin", "pytorch_model-*-of-*.bin"]
_SMALL_FILES = [
    *["config.json", "adapter_config.json", "tokenizer.json", INDEX],
    *[*VOCABULARIES, *TOKENIZER_SETTINGS, CHAT_TEMPLATE, PROCESSOR_CHAT_TEMPLATE],
]
MODULES = "modules.json"  # lists the parts of a sentence-transformers model
ENCODER_PROMPTS = "config_sentence_transformers.json"
ENCODER_LIMITS = "sentence_*_config.json"
_ENCODER_SETTINGS = [MODULES, ENCODER_PROMPTS, ENCODER_LIMITS]
_CLIENT: dict[str, Any] = {"library_name": "seedwise", "library_version": __version__}
_SECONDS, _SECONDS_IF_CACHED = 20.0, 5.0  # to wait for the Hub's answer
_BACKOFF_SECONDS = 300.0  # after no answer, cached models are used without asking for this long
_backoff_until = 0.0


class EncoderModule(NamedTuple):
    """One part of a sentence-transformers model, such as its pooling."""

    path: str  # a subfolder, or empty for the model's own folder
    type: str  # the name of a class


def cached_folder(name: str, revision: str | None) -> Path | None:
    """Return the model's folder in the Hub's cache, or None if any weights are missing there."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json", revision=revision)
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    try:
        weights = weight_names(folder)
    except ModelError:  # a newer revision may have a valid index
        return None
    pickles = re.search(r"-of-(\d+)\.bin", weights[0]) if weights else None
    if not weights or (pickles and len(weights) != int(pickles[1])):
        return None
    return folder if all((folder / file).exists() for file in weights) else None


def weight_names(folder: Path, files: list[str] | None = None) -> list[str]:
    """Return the weight files to use, chosen from `files` or else from the folder's files.

    Shards have no fixed names, so their names come from the folder's index. They may not exist.
    """
    names = _preferred_weight_files(files or sorted(path.name for path in folder.glob("*")))
    if names != [INDEX]:
        return names
    try:
        shards = sorted(set(json.loads((folder / INDEX).read_bytes())["weight_map"].values()))
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ModelError(f"{folder / INDEX} is damaged. Download or copy it again.") from error
    for shard in shards:
        if not re.fullmatch(r"[^/\\:\0]+\.safetensors", str(shard)):
            raise ModelError(
                f"{folder / INDEX} lists {shard!r:.80}, which is not a safetensors file in the "
                "same folder. Save the model again with `save_pretrained`."
            )
    return shards


def encoder_modules(folder: Path) -> list[EncoderModule]:
    """Return the parts of a sentence-transformers model, or nothing for any other checkpoint."""
    if not (path := folder / MODULES).exists():
        return []
    try:
        entries = json.loads(path.read_bytes())
        parts = [(PurePosixPath(entry["path"]), str(entry["type"])) for entry in entries]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ModelError(f"{path} is damaged. Download or copy it again.") from error
    for subfolder, _ in parts:
        if (
            subfolder.is_absolute()
            or ".." in subfolder.parts
            or re.search(r"[\\:]", str(subfolder))
        ):
            raise ModelError(
                f"{path} lists {str(subfolder)!r:.80}, which is outside the model's folder. "
                "Save the model again with sentence-transformers."
            )
    return [EncoderModule("/".join(subfolder.parts), kind) for subfolder, kind in parts]


def encoder_file_names(folder: Path, files: list[str]) -> list[str]:
    """Return those of `files` that sentence-transformers reads and transformers does not."""
    subfolders = tuple(f"{module.path}/" for module in encoder_modules(folder) if module.path)

    def is_read(file: str) -> bool:
        if not file.startswith(subfolders):
            return "/" not in file and any(fnmatchcase(file, name) for name in _ENCODER_SETTINGS)
        if file.endswith("/pytorch_model.bin"):
            return file.replace("pytorch_model.bin", "model.safetensors") not in files
        return file.endswith((".json", ".txt", ".model", ".safetensors"))

    return [file for file in files if is_read(file)]


def snapshot(name: str, revision: str | None) -> Path:
    """Return the model's folder in the cache, after downloading any missing files.

    The Hub is asked even if files are cached, since another program may have fetched only some.
    """
    global _backoff_until
    from huggingface_hub import constants

    in_cache = cached_folder(name, revision)
    if in_cache and (constants.HF_HUB_OFFLINE or time.monotonic() < _backoff_until):
        return in_cache
    info = None
    try:
        info = fetch_model_info(name, revision, _SECONDS_IF_CACHED if in_cache else _SECONDS)
        return _download(name, revision, info)
    except ModelError:
        raise
    except Exception as error:  # the Hub client's errors share no base with its HTTP client's
        if in_cache is None:
            raise _explain_error(name, revision, error) from error
        if info is None and _http_status(error) is None:
            _backoff_until = time.monotonic() + _BACKOFF_SECONDS
        logger.info(
            f"Using the cached {name}, since the request to the Hugging Face Hub failed "
            f"({gist(error)}). Set HF_HUB_OFFLINE=1 to use the cache without contacting the Hub."
        )
        return in_cache


def estimate_parameters(name: str, revision: str | None) -> int | None:
    """Estimate the number of parameters from the Hub's file sizes. None if it lists none."""
    try:
        info = fetch_model_info(name, revision, files_metadata=True)
    except Exception as error:
        raise _explain_error(name, revision, error) from error
    sizes = {file.rfilename: file.size or 0 for file in info.siblings or ()}
    names = _preferred_weight_files(list(sizes))
    if names == [INDEX]:  # an estimate can do without downloading the index
        names = [file for file in sizes if fnmatchcase(file, "model*-of-*.safetensors")]
    return sum(sizes[file] for file in names) // 4 or None


def fetch_model_info(
    name: str, revision: str | None, seconds: float = _SECONDS, **options: Any
) -> "ModelInfo":
    """Ask the Hub about a model, and raise TimeoutError after `seconds`.

    The request runs in a thread, since the client's timeout covers neither DNS nor slow replies.
    """
    from huggingface_hub import HfApi

    answer: Future[ModelInfo] = Future()

    def request_info() -> None:
        try:
            api = HfApi(**_CLIENT)
            answer.set_result(
                api.model_info(name, revision=revision, timeout=2 * seconds, **options)
            )
        except Exception as error:
            answer.set_exception(error)

    thread = threading.Thread(target=request_info, daemon=True)
    thread.start()
    thread.join(seconds)
    if thread.is_alive():
        raise TimeoutError(f"no answer in {seconds:.0f} s")
    return answer.result()


def _download(name: str, revision: str | None, info: "ModelInfo") -> Path:
    """Download the model. The weights come last, so that a cache with weights is complete.

    Files are fetched by their commit. Fetching one by its branch points the cache's branch at the
    new commit, which would hide a complete older copy if a later file then failed.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    every_file = [file.rfilename for file in info.siblings or ()]
    listed = [file for file in every_file if "/" not in file]
    small = [file for file in listed if any(fnmatchcase(file, pattern) for pattern in _SMALL_FILES)]
    if not {"config.json", "adapter_config.json"} & set(small):
        raise ModelError(f"{name} has no config.json, so it is not a transformers checkpoint.")

    def fetch(file: str) -> Path:
        path = try_to_load_from_cache(name, file, revision=info.sha)
        if not isinstance(path, str):
            path = hf_hub_download(name, file, revision=info.sha, **_CLIENT)
        return Path(path)

    for file in small:
        folder = fetch(file).parent
    if MODULES in listed:
        fetch(MODULES)
    for file in [*encoder_file_names(folder, every_file), *weight_names(folder, listed)]:
        fetch(file)
    if try_to_load_from_cache(name, small[0], revision=revision) != str(folder / small[0]):
        hf_hub_download(name, small[0], revision=revision, **_CLIENT)  # moves the branch
    return folder


def _preferred_weight_files(files: list[str]) -> list[str]:
    forms = ([file for file in files if fnmatchcase(file, pattern)] for pattern in _WEIGHTS)
    return next(filter(None, forms), [])


def _http_status(error: Exception) -> int | None:
    """Return the HTTP status, or None if the Hub did not answer."""
    return getattr(getattr(error, "response", None), "status_code", None)


def _explain_error(name: str, revision: str | None, error: Exception) -> ModelError:
    from huggingface_hub import constants, errors

    model = f'"{name}"' + (f' at revision "{revision}"' if revision else "")
    if isinstance(error, errors.RevisionNotFoundError):
        return ModelError(f'{name} has no revision "{revision}". Give a branch, tag or commit.')
    if _http_status(error) in (401, 403, 404):
        return ModelError(
            f"{model} is not a folder, and the Hugging Face Hub has no such model or denies access "
            f"(status {_http_status(error)}). Check the spelling, or log in with `hf auth login` "
            "if the model is private or gated."
        )
    if constants.HF_HUB_OFFLINE:
        return ModelError(
            f"{model} is neither a folder nor in the Hugging Face cache, and HF_HUB_OFFLINE is "
            "set. Unset HF_HUB_OFFLINE, or give a folder that holds the model."
        )
    return ModelError(
        f"{model} is neither a folder nor in the Hugging Face cache, and its download failed "
        f"({gist(error)}). Check the network and any proxy (HTTPS_PROXY), or give a folder that "
        "holds the model. Once the model is cached, you can work offline with HF_HUB_OFFLINE=1."
    )
