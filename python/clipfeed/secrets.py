"""The passwords and signatures in URLs, which are never stored or printed."""

import re
from collections.abc import Callable

HIDDEN = "***"

#: A password may hold `/` or `@`. It is no port, and no link of a chain such as `zip://a::s3://b`.
LOGIN = re.compile(r"(://[^/:\[]*:)(?!:|\d*[/?#])[^@]*(?:@[^/@]*(?=@))*@|((?i:https?)://)[^/:@?]+@")
_FIELD = re.compile(
    r"([?&;](?:[^=&;]*(?:signature|token|secret|passw(?:or)?d|credential|api.?key|accesskeyid)_*"
    r"|(?:[^=&;]*[-_.])?(?:sign?|(?:rl)?key|auth|authorization|jwt|hmac|pwd|pass|hash|md5|hdnts|hdnea))=)"
    r"[^&#]+",
    re.IGNORECASE,
)
_URL = re.compile(r"""://[^\s"'<>\\]+|(?<![a-z])https?://[^\s"'<>\\]+""", re.IGNORECASE)


def hide(url: str) -> str:
    """With stars for its secrets. A name without a password may be a token."""
    if "://" not in url:
        return url
    url = LOGIN.sub(lambda login: f"{login[1] or login[2]}{HIDDEN}@", url)
    return _FIELD.sub(rf"\1{HIDDEN}", url) if "?" in url else url


def in_text(change: Callable[[str], str], text: str) -> str:
    """Change each URL of a text."""
    return _URL.sub(lambda url: change(url[0]), text) if "://" in text else text
