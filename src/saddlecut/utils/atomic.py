"""Write files completely or not at all."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import NamedTuple, Self

from saddlecut.utils.signals import defer_termination_signals


class _StagedOutput(NamedTuple):
    user_path: Path  # as the user wrote it, for error messages
    target_path: Path  # with symbolic links resolved
    temporary_path: Path


class FileTransaction:
    """A context in which outputs are written under temporary names.

    If the block succeeds, they all replace their targets. If it fails, or a target cannot be replaced, every target
    keeps its old contents. No temporary file remains in either case.
    """

    def __init__(self) -> None:
        self._outputs: list[_StagedOutput] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with defer_termination_signals():
            try:
                if error is None:
                    self._commit()
                elif isinstance(error, OSError):
                    self._set_user_filename(error)
            finally:
                for output in self._outputs:
                    _remove_path(output.temporary_path)

    def stage_file(self, path: Path) -> Path:
        """Create and return an empty temporary file, with the suffix of `path`, that will replace `path`."""
        check_output_path(path)
        output = self._add_output(path)
        output.temporary_path.touch(_get_initial_mode(output.target_path, 0o666), exist_ok=False)
        _copy_permissions(output)
        return output.temporary_path

    def stage_directory(self, path: Path) -> Path:
        """Create and return a temporary directory that will replace `path`, which must be absent or empty."""
        output = self._add_output(path)
        output.temporary_path.mkdir(_get_initial_mode(output.target_path, 0o777))
        _copy_permissions(output)
        return output.temporary_path

    def _add_output(self, path: Path) -> _StagedOutput:
        target_path = path.resolve()
        self._outputs.append(_StagedOutput(path, target_path, _make_hidden_path(target_path, path.suffix)))
        return self._outputs[-1]

    def _commit(self) -> None:
        # One file is replaced by one atomic rename. Otherwise all old targets are moved aside first: that finds a
        # locked file before anything is replaced, and Windows cannot rename onto a directory.
        needs_backups = len(self._outputs) > 1 or any(output.temporary_path.is_dir() for output in self._outputs)
        existing_outputs = [output for output in self._outputs if output.target_path.exists()]
        backup_paths = []
        completed_renames = []
        try:
            for output in existing_outputs:
                shutil.copymode(output.target_path, output.temporary_path)
                if needs_backups:
                    backup_paths.append(_make_hidden_path(output.target_path, ".old"))
                    os.replace(output.target_path, backup_paths[-1])
                    completed_renames.append((output.target_path, backup_paths[-1]))
            for output in self._outputs:
                os.replace(output.temporary_path, output.target_path)
                completed_renames.append((output.temporary_path, output.target_path))
        except OSError as error:
            for source, destination in reversed(completed_renames):
                os.replace(destination, source)
            self._set_user_filename(error)
            raise
        for backup_path in backup_paths:
            if backup_path.is_dir():
                with suppress(OSError):  # unlike `rmtree`, this keeps files that another process added meanwhile
                    backup_path.rmdir()
            else:
                _remove_path(backup_path)

    def _set_user_filename(self, error: OSError) -> None:
        """Make `error` name the user's path. An error without a file name came from writing the latest output."""
        if not error.errno or not self._outputs:
            return
        filename = str(error.filename or self._outputs[-1].temporary_path)
        for output in self._outputs:
            if filename in (str(output.temporary_path), str(output.target_path)):
                error.filename = str(output.user_path)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary file, with the same suffix, that replaces `path` if the block succeeds."""
    with FileTransaction() as transaction:
        yield transaction.stage_file(path)


def check_output_path(path: Path) -> None:
    """Raise a ValueError if a regular file cannot be created at `path`."""
    if path.exists() and not path.is_file():
        raise ValueError(f"Cannot write {path}: it exists and is not a regular file. Choose another name.")
    if not path.resolve().parent.is_dir():
        raise ValueError(f"Cannot write {path}: the directory {path.parent} does not exist. Create it first.")


def _make_hidden_path(target_path: Path, suffix: str) -> Path:
    return target_path.with_name(f".{secrets.token_hex(6)}{suffix}")


def _get_initial_mode(target_path: Path, default_mode: int) -> int:
    """Return a mode for the owner alone if the target exists, because it may be private."""
    return default_mode & stat.S_IRWXU if target_path.exists() else default_mode


def _copy_permissions(output: _StagedOutput) -> None:
    """Give the temporary path the group and mode of an existing target, and keep it writable for its owner."""
    if not output.target_path.exists():
        return
    target_status = output.target_path.stat()
    temporary_status = output.temporary_path.stat()
    if temporary_status.st_gid != target_status.st_gid:
        with suppress(PermissionError):
            shutil.chown(output.temporary_path, group=target_status.st_gid)
    output.temporary_path.chmod(stat.S_IMODE(target_status.st_mode | temporary_status.st_mode))


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()
