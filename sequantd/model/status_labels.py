"""The labels that show on an issue how the work on it stands. They are `sequant`'s."""

from typing import Literal, get_args

StatusLabel = Literal["sequant:solving", "sequant:done", "sequant:failed"]
STATUS_LABELS: tuple[StatusLabel, ...] = get_args(StatusLabel)
