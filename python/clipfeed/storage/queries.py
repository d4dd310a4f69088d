"""The queries of signed HTTP URLs: what they grant, and which of their fields change on renewal."""

import re

from clipfeed.storage.urls import is_http

_SIGNATURES = {"sig", "signature", "x-amz-signature", "x-goog-signature"}
_CREDENTIAL = re.compile(
    r"x-amz-.*|x-goog-.*|signature|expires|policy|key-pair-id|keyname|urlprefix|awsaccesskeyid|googleaccessid"
    r"|sig|s[vsretpi]|srt|spr|sip|sdd|ses|sk(oid|tid|[tesv])|s[au]oid|scid"  # Azure's SAS
)


def unsigned(location: str) -> str:
    """The location without a signature's fields. Other fields stay, since they may choose the file."""
    if "?" not in location or not is_http(location):
        return location
    address, _, query = location.partition("?")
    fields = [(field.partition("=")[0].lower(), field) for field in query.split("&")]
    if not any(name in _SIGNATURES for name, _ in fields):
        return location
    others = "&".join(field for name, field in fields if not _CREDENTIAL.fullmatch(name))
    return f"{address}?{others}" if others else address
