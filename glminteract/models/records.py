"""Move a frozen record between the classes of its family."""

from dataclasses import fields
from typing import Any, TypeVar

Record = TypeVar("Record")


def recast(record: Any, kind: type[Record], **changes: Any) -> Record:
    """Return a dataclass as a subclass or a parent of its own, with the fields that both have and these changes."""
    wanted = {each.name for each in fields(kind) if each.init}  # type: ignore[arg-type]
    shared = {each.name: getattr(record, each.name) for each in fields(record) if each.name in wanted}
    return kind(**(shared | changes))
