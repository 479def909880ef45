"""Directories, zip files and CAT tools' packages."""

import logging
import re
import zipfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path, PurePath
from typing import Any

from qe_data.io.columns import ReadOptions, Row
from qe_data.io.files import File, check_expansion, get_extension
from qe_data.io.formats import FORMATS
from qe_data.io.formats.cat.xml_stream import iter_elements
from qe_data.runtime.errors import InputError
from qe_data.runtime.formatting import format_count
from qe_data.runtime.iteration import track_progress

log = logging.getLogger(__name__)

_HIDDEN_PATH = re.compile(r"(?:^|[/\\])(?:\.[^/\\.]|~\$|__MACOSX/)")  # hidden files, Office's locks, macOS's extras
_DEPENDENCY_DIRECTORIES = {"node_modules", "Pods", "build", "obj"}
_AMBIGUOUS_EXTENSIONS = (".txt", ".json")  # in a directory, these are as often a readme or a manifest


def open_zip(file: Any, name: object) -> zipfile.ZipFile:
    """Open `file` as a zip. `zipfile` stops at each member's declared size, so checking those bounds the expansion."""
    try:
        try:
            archive = zipfile.ZipFile(file, metadata_encoding="utf-8")  # macOS writes UTF-8 names without saying so
        except UnicodeError:
            archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise InputError(f"{name}: not a whole zip or xlsx file; export or copy it again") from error
    packed, unpacked = (
        sum(getattr(member, size) for member in archive.infolist()) for size in ("compress_size", "file_size")
    )
    check_expansion(packed, unpacked, name)
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise InputError(f"{name} is encrypted; unpack it and give its files")
    return archive


def copy_zip(archive: zipfile.ZipFile, target: Any, get_new_content: Callable[[str], bytes | None]) -> None:
    """Copy `archive` to `target`, with the members that `get_new_content` returns. memoQ rejects a patched zip."""
    with zipfile.ZipFile(target, "w") as copy:
        for member in track_progress(archive.infolist(), "Writing", unit="files"):
            entry = zipfile.ZipInfo(member.filename, member.date_time)
            for name in ("compress_type", "create_system", "external_attr", "comment"):
                setattr(entry, name, getattr(member, name))
            content = get_new_content(member.filename)
            copy.writestr(entry, archive.read(member) if content is None else content)


def is_archive(path: File) -> bool:
    return FORMATS.get(PurePath(path.name.lower()).suffix) == "archives"


def is_collection(path: Path) -> bool:
    return path.is_dir() or (path.is_file() and is_archive(path))


def _build_nested_archive_error(path: File) -> InputError:
    return InputError(f"{path} is an archive inside another; unpack it first")


def read(path: File, options: ReadOptions) -> Iterator[tuple[int, Row]]:
    """Raise `InputError`: this is reached only for an archive inside another."""
    raise _build_nested_archive_error(path)


def list_contents(path: Path) -> dict[str, File]:
    """Return every file under the directory or in the zip file `path`, by relative path."""
    if path.is_dir():
        return {file.relative_to(path).as_posix(): file for file in sorted(path.rglob("*")) if file.is_file()}
    archive = open_zip(path, path)
    return {name: zipfile.Path(archive, name) for name in sorted(archive.namelist()) if not name.endswith("/")}


def list_project_files(directory: Path) -> list[Path]:
    """Return the files under `directory`, except hidden ones and those of dependencies and builds."""
    paths = []
    for parent, subdirectories, names in directory.walk():
        subdirectories[:] = [
            name for name in subdirectories if not (name in _DEPENDENCY_DIRECTORIES or _HIDDEN_PATH.search(f"{name}/"))
        ]
        paths += [parent / name for name in names if not _HIDDEN_PATH.search(name)]
    return sorted(paths)


def is_readable(member: File) -> bool:
    """Return whether `member` of a directory or archive is read as a table or a CAT file."""
    return get_extension(member) in FORMATS and get_extension(member) not in _AMBIGUOUS_EXTENSIONS


def _normalize_path(name: str) -> str:
    """Return `name` in lower case with slashes; some Windows zip libraries write backslashes."""
    return name.replace("\\", "/").lower()


def _select_trados_files(files: dict[str, File], project: str) -> dict[str, File]:
    """Return `files` without the source-language copies and the reference files of the Trados `project`."""
    directory = "".join(_normalize_path(project).rpartition("/")[:2])
    source = next((element.text for element in iter_elements(files[project], None, "SourceLanguageCode")), None)
    source_directory = f"{directory}{str(source).strip().lower()}/"
    return {
        name: file
        for name, file in files.items()
        if not _normalize_path(name).startswith(directory)
        or (get_extension(file) in (".sdlxliff", ".sdltm") and not _normalize_path(name).startswith(source_directory))
    }


def _select_memoq_files(files: dict[str, File]) -> dict[str, File]:
    """Return the current version among `files`; earlier versions are in deeper directories."""
    depths = {
        name: _normalize_path(name).count("/") for name, file in files.items() if get_extension(file) == ".mqxliff"
    }
    return {name: files[name] for name, depth in depths.items() if depth == min(depths.values())}


def iter_members(path: Path, excluded: Collection[Path] = ()) -> Iterator[tuple[str, File]]:
    """Yield the relative path and the file of each readable member of a directory or archive, but for `excluded`.

    An archive in a directory is read too.
    """
    files = {
        name: file
        for name, file in list_contents(path).items()
        if not (_HIDDEN_PATH.search(name) or "node_modules/" in name or (isinstance(file, Path) and file in excluded))
    }
    if get_extension(path) == ".mqxlz" and path.is_file():
        files = _select_memoq_files(files)
    while project := next((name for name, file in files.items() if get_extension(file) == ".sdlproj"), None):
        files = _select_trados_files(files, project)
    unreadable_names, nested_archives = [], []
    for name, member in files.items():
        if isinstance(member, Path) and is_collection(member):
            yield from ((f"{name}/{member_name}", file) for member_name, file in iter_members(member))
        elif is_archive(member):
            nested_archives.append(member)
        elif is_readable(member):
            yield name, member
        else:
            unreadable_names.append(member.name)
    if nested_archives and len(nested_archives) + len(unreadable_names) == len(files):
        raise _build_nested_archive_error(nested_archives[0])
    if nested_archives:
        log.info(
            "%s: passed over %s inside it, such as %s",
            path,
            format_count(len(nested_archives), "archive"),
            nested_archives[0].name,
        )
    if unreadable_names:
        log.info(
            "%s: passed over %s of another kind, such as %s",
            path,
            format_count(len(unreadable_names), "file"),
            unreadable_names[0],
        )
