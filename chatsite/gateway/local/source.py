"""What the operator named as the local model."""

import re
from dataclasses import dataclass
from pathlib import Path

DEFAULT_REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
CONTEXT_LENGTH = 8192
OFF = ("off", "none", "false", "no", "0")


class ModelUnavailable(Exception):
    """The local model cannot be used; the message tells the operator why."""


@dataclass(frozen=True)
class ModelSource:
    text: str

    @classmethod
    def parse(cls, setting: str) -> "ModelSource | None":
        text = setting.strip().strip("'\"").removeprefix("https://huggingface.co/").rstrip("/")
        return None if text.lower() in OFF else cls(text or DEFAULT_REPOSITORY)

    @property
    def name(self) -> str:
        return Path(self.text).stem if self.is_file else Path(self.text).name

    @property
    def is_file(self) -> bool:
        return self.text.lower().endswith(".gguf") or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", self.text)

    def checked_file(self) -> Path:
        path = Path(self.text).expanduser()
        if not path.is_file():
            raise ModelUnavailable(
                f"{path} is neither a GGUF file nor a Hugging Face repository (owner/name)."
            )
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise ModelUnavailable(f"{path} is not in the GGUF format.")
        return path
