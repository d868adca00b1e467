"""Names that users type: safe forms of them for the file system, and guesses at what was meant."""

import difflib
import hashlib
import re
from collections.abc import Iterable

MAX_NAME_BYTES = 120  # Leaves room for "-<step>.onnx" within a file system's 255.
BEST = "-best"  # follows a behavior's name in that of its best model

_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f\ud800-\udfff]')
_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)", re.IGNORECASE)
_TAGGED = re.compile(r"~[0-9a-f]{12}$", re.IGNORECASE)
_RUN_FILES = {"run_logs", "configuration.yaml"}


def _is_portable(name: str) -> bool:
    """Whether Windows, macOS and Linux all take this as the name of one ordinary file."""
    return bool(name) and name[-1] not in ". " and not _FORBIDDEN.search(name) and not _DEVICE.match(name)


def folder_name(behavior: str) -> str:
    """A file name for a behavior. Ordinary names are kept; any other is cleaned and tagged with its hash."""
    encoded = behavior.encode(errors="surrogatepass")
    taken = behavior.lower() in _RUN_FILES or behavior.startswith(".") or _TAGGED.search(behavior)
    if _is_portable(behavior) and len(encoded) <= MAX_NAME_BYTES and not taken:
        return behavior
    readable = _FORBIDDEN.sub("_", behavior[:24]).replace(".", "_")
    return f"{readable}~{hashlib.sha256(encoded).hexdigest()[:12]}"


def check_run_id(run_id: str) -> str:
    """Returns a run id with forward slashes, if it names a folder inside the results folder on every system."""
    parts = run_id.replace("\\", "/").removeprefix("./").rstrip("/").split("/")
    if not all(_is_portable(part) and len(part.encode()) <= 200 for part in parts):
        raise ValueError(
            "must name a folder inside results_dir, such as first or walker/first (no '..', drive or leading slash; "
            'none of <>:"|?*; no dot or space at the end; no device name such as NUL; at most 200 bytes a name)'
        )
    return "/".join(parts)


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice most like a word, ignoring case, if any is close."""
    lowered = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word[:100].lower(), lowered, n=1, cutoff=cutoff)
    return lowered[matches[0]] if matches else None


def suggestion(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence to append to a message, or nothing."""
    match = nearest(word, choices, cutoff)
    return f" Did you mean {match!r}?" if match else ""
