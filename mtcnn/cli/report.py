"""What a command hands back to be printed."""

from typing import Any, NamedTuple


class Report(NamedTuple):
    result: dict[str, Any]
    text: str = ""
    partly_failed: bool = False


def outline(result: dict[str, Any], indent: str = "") -> str:
    """A result as indented lines, for people."""
    lines = []
    for key, value in result.items():
        name = f"{indent}{key.replace('_', ' ')}:"
        if isinstance(value, dict) and any(isinstance(it, dict) or len(str(it)) > 40 for it in value.values()):
            lines += [name, outline(value, f"{indent}  ")]
        elif isinstance(value, list) and any(len(str(it)) > 40 for it in value):
            lines += [name, *(f"{indent}  {_inline(it)}" for it in value)]
        else:
            lines.append(f"{name} {_inline(value)}")
    return "\n".join(lines)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_inline(it)}" for key, it in value.items()) or "none"
    if isinstance(value, list):
        return ", ".join(map(_inline, value)) or "none"
    return "none" if value is None else str(value)
