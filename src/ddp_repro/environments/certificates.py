"""The certificate authorities that the user trusts for an index."""

import re
import ssl
from pathlib import Path

from ..errors import HarnessError

_PEM = re.compile(r"-----BEGIN CERTIFICATE-----[\s\w+/=]+-----END CERTIFICATE-----", re.ASCII)


def authorities(*bundles: str | None) -> str:
    """The system's, or else those of SSL_CERT_FILE, and those in these files or folders."""
    files = [Path(name).expanduser() for name in (ssl.get_default_verify_paths().cafile, *bundles) if name]
    try:
        files = [each for file in files for each in (sorted(file.iterdir()) if file.is_dir() else [file])]
        texts = [file.read_text("latin-1") for file in files if not file.is_dir()]
    except OSError as error:
        raise HarnessError(f"cannot read the certificates in {error.filename}: {error.strerror}") from None
    return "\n".join(dict.fromkeys(found for text in texts for found in _PEM.findall(text)))
