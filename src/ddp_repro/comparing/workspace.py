"""Where a step runs: in a fresh copy of the snapshot, so that no step touches another, or the original."""

import errno
import os
import re
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from ..errors import HarnessError, UsageError
from ..launching.namespace import Namespace, Refused, may_mount, open_namespace
from ..scratch import remove_tree
from .mounts import Kind, Plan
from .snapshot import Link, Snapshot, under
from .written import written_files

NO_NAMESPACE = "DDP_REPRO_NO_NAMESPACE"
_Result = TypeVar("_Result")
_ERRORS_OF_MOUNTS = (errno.EXDEV, errno.EROFS, errno.EOVERFLOW, errno.ENOSPC)
_PATH_START, _PATH_REST = r"""(?<![^\s=:,'"\[<>])""", r"""[^\s:,;'"\]]*"""


class Workspace(ABC):
    namespace: Namespace | None = None

    def __init__(self, snapshot: Snapshot, scratch: Path) -> None:
        self.snapshot = snapshot
        self._scratch = scratch
        # The same path for every step, so that it cannot be what differs between them.
        self._step = Path(tempfile.mkdtemp(prefix="step-", dir=scratch))
        self._removal: threading.Thread | None = None
        self._places = {Path("/"): self._step}
        """The folder that takes the writes to each path."""
        self._filled_at = 0

    @property
    @abstractmethod
    def _prefix(self) -> Path:
        """The folder under which the controller finds the job's files."""

    @property
    def prefix_seen(self) -> str:
        """What stands before each of the project's paths, as the job sees them."""
        return ""

    @property
    def folder(self) -> Path:
        return under(self._prefix, self.snapshot.project.current)

    @property
    @abstractmethod
    def summary(self) -> str:
        """What is contained and what is not."""

    @abstractmethod
    def another(self) -> "Workspace":
        """One that can be used at the same time."""

    def in_copy(self, path: Path) -> Path | None:
        """Where an original lies in the copy."""
        absolute = self.snapshot.project.current / path
        for real in (absolute.parent.resolve() / absolute.name, absolute.resolve()):
            if self.snapshot.holds(real) and real not in self.snapshot.on_the_way:
                return under(self._prefix, real)
        return None

    def redirected(self, text: str) -> str:
        """An argument or a command, with the project's absolute paths leading to the copy."""
        return text

    def completed(self) -> bool:
        """Adds what the last run looked for in vain. If there was any, that run does not count."""
        return False

    def doubt_about(self, error: str) -> str | None:
        """Why the job might not have met that error in place."""
        return None

    def in_fresh_copy(self, run: Callable[[], _Result]) -> _Result:
        """Runs again for as long as the job looks for files that the copy lacked."""
        while True:
            self.renew()
            try:
                result = run()
            except UsageError:
                if not self.completed():
                    raise
            else:
                if not self.completed():
                    return result
            finally:
                self.leave()

    def renew(self) -> None:
        try:
            self.discard()
            self._step.mkdir()
            self._fill()
            os.utime(self._step)
            self._filled_at = self._step.stat().st_ctime_ns  # by the file system's own clock
        except OSError as error:
            raise HarnessError(f"cannot copy the project: {error}") from None

    def written(self) -> dict[str, str]:
        return written_files(self._places, self._filled_at, self.snapshot)

    def leave(self) -> None:
        """Once the step has no more to run."""
        if self.namespace:
            self.namespace.close()
            self.namespace = None

    def discard(self) -> None:
        """On some disks each folder takes milliseconds to remove, so the next step does not wait for that."""
        self.leave()
        if self._removal:
            self._removal.join()
        if self._step.exists():
            old = self._step.rename(tempfile.mkdtemp(prefix="old-", dir=self._scratch))
            self._removal = threading.Thread(target=remove_tree, args=[old], daemon=True)
            self._removal.start()

    @abstractmethod
    def _fill(self) -> None: ...

    def _exceptions(self, *others: str) -> str:
        names = [*others, *sorted(map(self.snapshot.name_of, self.snapshot.shared))]
        return f"It can still change {', '.join(names)} and remote loggers."


class ContainedCopy(Workspace):
    """The copy appears at the project's own path, and what is written anywhere else is discarded too."""

    def __init__(
        self, snapshot: Snapshot, scratch: Path, arguments: Sequence[str], is_sealed: bool = False
    ) -> None:
        """If it `is_sealed`, the job has no network, and not even its writes to linked paths last."""
        super().__init__(snapshot, scratch)
        self._arguments, self._is_sealed = arguments, is_sealed
        named = [] if may_mount() else _writable_folders(["/var/tmp", *arguments, *os.environ.values()])
        self._written = {*snapshot.on_the_way, *named}
        self._runs = Path(tempfile.mkdtemp(prefix="runs-", dir=scratch))
        self._refused: dict[Path, Kind] = {}

    @property
    def _prefix(self) -> Path:
        return self.snapshot.store

    @property
    def summary(self) -> str:
        root = self.snapshot.project.roots[:1]
        start = f"Each run gets a copy of {root[0]}, and its" if root else "Each run's"
        return f"{start} writes to any path are discarded. {self._exceptions('/dev/shm', '/run')}"

    def another(self) -> "ContainedCopy":
        other = ContainedCopy(self.snapshot, self._scratch, self._arguments, self._is_sealed)
        other._refused = dict(self._refused)
        return other

    def doubt_about(self, error: str) -> str | None:
        if any(os.strerror(number) in error for number in _ERRORS_OF_MOUNTS):
            return f"the private mounts can cause that, so --link the folder or set {NO_NAMESPACE}=1"
        return None

    def renew(self) -> None:
        try:
            self.set_up()
        except Refused as error:
            raise HarnessError(
                f"cannot give a run private mounts ({error}): set {NO_NAMESPACE}=1 to do without"
            ) from None

    def set_up(self) -> None:
        """Some file systems take no overlay. Each refusal is learnt once."""
        super().renew()
        while not self.namespace:
            super().renew()

    def _fill(self) -> None:
        plan = Plan(self._step, may_mount(), self._refused)
        plan.put_in(self.snapshot)
        linked = list(filter(os.path.exists, self.snapshot.shared))
        if self._is_sealed:
            plan.seal(linked)
        for path in [self._runs] if self._is_sealed else [*linked, self._runs]:
            plan.share(path)
        if not plan.place(self.snapshot.project.current):
            raise Refused("the current folder cannot be covered")
        self.snapshot.copy_to(plan.place, lambda link: link.text)
        mounts = plan.prepare(self._written)
        self._places = {layer: place for layer in plan.layers if (place := plan.place(layer))}
        try:
            self.namespace = open_namespace(
                self._step, list(mounts.values()), self._runs, self._prefix, self._is_sealed
            )
        except Refused as error:
            failed = [path for path, mount in mounts.items() if mount in error.mounts]
            outermost = [path for path in failed if not any(map(failed.__contains__, path.parents))]
            if not (outermost and all(self._may_do_without(path, plan) for path in outermost)):
                raise
            for path in outermost:
                self._refused[path] = Kind.READ_ONLY if plan.layers[path] == Kind.OVERLAY else Kind.ABSENT

    def _may_do_without(self, path: Path, plan: Plan) -> bool:
        kind = plan.layers[path]
        if kind == Kind.OVERLAY and plan.mounts_in(path):  # the folders in it get an overlay each
            return True
        needed = (*self.snapshot.folders, *self.snapshot.shared, Path(os.path.expanduser("~")), self._runs)
        return kind in (Kind.OVERLAY, Kind.READ_ONLY) and not any(
            each.is_relative_to(path) for each in needed
        )


class PlainCopy(Workspace):
    """The copy lies under its whole path in a temporary folder, so that `..` leads where it should.

    A link to an original would let a step write there. So each uncopied neighbour is a link to itself, whose
    access time tells that the job looked for it.
    """

    def __init__(self, snapshot: Snapshot, scratch: Path, reason: str) -> None:
        super().__init__(snapshot, scratch)
        self._reason = reason
        self._stand_ins: list[Path] = []

    @property
    def _prefix(self) -> Path:
        return self._step

    @property
    def prefix_seen(self) -> str:
        return str(self._step)

    @property
    def summary(self) -> str:
        root = self.snapshot.project.roots[:1]
        start = f"a copy of {root[0]}" if root else "an empty folder"
        missing = "" if self._notices_access() else " Large files outside the current folder need --link."
        absolute = f"absolute paths in the job's code ({self._reason})"
        return f"Each run starts in {start}.{missing} {self._exceptions(absolute)}"

    def another(self) -> "PlainCopy":
        return PlainCopy(self.snapshot, self._scratch, self._reason)

    def redirected(self, text: str) -> str:
        def in_copy(found: re.Match[str]) -> str:
            path, snapshot = Path(os.path.realpath(found[0])), self.snapshot
            is_inside = any(map(path.is_relative_to, snapshot.project.roots))
            if not is_inside or any(map(path.is_relative_to, snapshot.left_out | snapshot.shared)):
                return found[0]
            return f"{under(self._step, path)}{'/' if found[0].endswith('/') else ''}"

        # A root may have a space or a comma in its name.
        starts = "|".join(re.escape(str(start)) for start in (*self.snapshot.project.roots, "/"))
        with self.snapshot.lock:
            return re.sub(f"{_PATH_START}(?:{starts}){_PATH_REST}", in_copy, text)

    def completed(self) -> bool:
        wanted = [path for path in self._stand_ins if _was_followed(under(self._step, path))]
        for path in wanted:
            self.snapshot.add(path)
        return bool(wanted)

    def _fill(self) -> None:
        snapshot = self.snapshot
        with snapshot.lock:
            snapshot.copy_to(lambda path: under(self._step, path), self._target_of)
            self._stand_ins = list(snapshot.uncopied)
        for path in self._stand_ins:
            _make_stand_in(under(self._step, path))
        for path in sorted(snapshot.shared):
            if snapshot.holds(path.parent):
                under(self._step, path).symlink_to(path)

    def _target_of(self, link: Link) -> Path:
        is_elsewhere = any(map(link.target.is_relative_to, self.snapshot.shared | self.snapshot.left_out))
        return link.target if is_elsewhere else under(self._step, link.target)

    def _notices_access(self) -> bool:
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            _make_stand_in(probe := Path(folder, "probe"))
            os.path.exists(probe)
            return _was_followed(probe)


def best_workspace(snapshot: Snapshot, scratch: Path, arguments: Sequence[str] = ()) -> Workspace:
    """`arguments` may name paths that the job writes to."""
    if os.environ.get(NO_NAMESPACE):
        return PlainCopy(snapshot, scratch, f"{NO_NAMESPACE} is set")
    contained = ContainedCopy(snapshot, scratch, arguments)
    try:
        contained.set_up()
    except Refused as error:
        return PlainCopy(snapshot, scratch, f"no mount namespace: {error}")
    finally:
        contained.discard()
    return contained


def _writable_folders(texts: Iterable[str]) -> list[Path]:
    found = (path for text in texts for path in re.findall(f"{_PATH_START}/{_PATH_REST}", text))
    paths = (Path(os.path.realpath(path)) for path in found)
    folders = (next(filter(os.path.isdir, (path, *path.parents))) for path in paths)
    return [folder for folder in folders if os.access(folder, os.W_OK)]


def _make_stand_in(path: Path) -> None:
    path.symlink_to(path.name)
    os.utime(path, (0, 0), follow_symlinks=False)


def _was_followed(stand_in: Path) -> bool:
    with suppress(OSError):
        status = stand_in.lstat()
        return status.st_mtime == 0 and status.st_atime != 0
    return False
