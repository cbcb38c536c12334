"""What may be shown: names and labels as plain text, counts, and addresses without their passwords."""

import logging
import re

# Control codes but for tab and newline, the marks that reorder text, and the bytes of a name that is not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def as_text(text: str) -> str:
    return _UNPRINTABLE.sub(lambda code: ascii(code[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def without_secrets(address: str) -> str:
    """Cameras take their password before the host, or as a parameter anywhere after it."""
    address = re.sub(r"://[^/?]*@(?!.*@)", "://", address)
    address = re.sub(r"(?i)((?:pass|pwd|token|key|secret|auth|sig)\w*=)[^&]*", r"\1***", address)
    return re.sub(r"://[^/]*:.*@", "://", address)  # A password with a slash or a question mark, typed as it is.


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return as_text(super().format(record))


def log_to_stderr() -> None:
    log, handler = logging.getLogger("mtcnn"), logging.StreamHandler()
    handler.setFormatter(_TextFormatter())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
