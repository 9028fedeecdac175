"""Who may read a view: only its owner, unless its folder was set up for sharing."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

_DEFAULT_ACL = "system.posix_acl_default"


def make_folder(folder: Path, parents: bool) -> None:
    if folder.is_dir():
        return
    if parents:
        make_folder(folder.parent, parents)
    # Rights on the parent alone say nothing of a new folder: only these two are meant to be inherited.
    inherits = _has_default_acl(folder.parent) or folder.parent.stat().st_mode & stat.S_ISGID
    folder.mkdir(0o777 if inherits else 0o700, exist_ok=True)


def create_file(path: Path) -> BinaryIO:
    if _has_default_acl(path.parent):
        return path.open("wb")
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    with suppress(OSError):  # some file systems have no rights, and we may not be in the group
        folder = path.parent.stat()
        if _is_for_its_group(folder.st_mode) and stat.S_ISREG(os.fstat(descriptor).st_mode):
            if os.fstat(descriptor).st_gid != folder.st_gid:
                os.fchown(descriptor, -1, folder.st_gid)
            os.fchmod(descriptor, 0o640)
    return open(descriptor, "wb")


def _is_for_its_group(mode: int) -> bool:
    """A plain mkdir gives 755 or 775, which nobody chose. 750 and 770 single the group out."""
    return bool(mode & stat.S_IRGRP and (mode & stat.S_ISGID or not mode & stat.S_IRWXO))


def _has_default_acl(folder: Path) -> bool:
    try:
        return bool(os.getxattr(folder, _DEFAULT_ACL))
    except OSError:
        return False
