"""Opening libraries, and remembering what was opened so that a pickle can carry it."""

from __future__ import annotations

import os
import sys

from . import _catalogue, _core
from ._build import cache, files
from ._build.request import Request, checked_text, path_text
from ._errors import DeclarationError, LoadError
from ._library import Library, is_dunder, struct_attributes, struct_class

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

# A larger library is held by a file descriptor, which costs no memory but is a scarcer thing.
_LARGEST_IN_MEMORY = 32 << 20

# Libraries are never unloaded, so one Library for each keeps its handle types the same.
_loaded: dict[tuple[object, ...], Library] = {}
_by_content: dict[tuple[str | None, str, bytes | None], Library] = {}

# The shared libraries that the builds of this process have linked.
_linked: cache.Links = {}


class Content:
    """A library's bytes as they were loaded, whatever becomes of its name."""

    def __init__(self, data: bytes, digest: str) -> None:
        self.digest = digest
        self._data = data
        self._size = len(data)
        self.may_need_sanitizer = b"san.so." in data or b"libclang_rt." in data
        self._descriptor: int | None = None

    def hold(self, path: str) -> None:
        if self._size > _LARGEST_IN_MEMORY:
            descriptor = os.open(path, os.O_RDONLY)
            if files.read_descriptor(descriptor, self._size) == self._data:
                self._descriptor, self._data = descriptor, b""
            else:
                os.close(descriptor)

    def read(self) -> bytes | None:
        """None if a large file has been overwritten in place."""
        if self._descriptor is None:
            return self._data
        data = files.read_descriptor(self._descriptor, self._size)
        return data if files.digest(data) == self.digest else None


class Origin:
    """What it takes to load a library again elsewhere."""

    def __init__(
        self,
        name: str | None,
        signatures: bytes | None,
        content: Content | None,
        cpu_features: tuple[str, ...] = (),
    ) -> None:
        self.name = name  # None in the cache, whose paths mean nothing to another machine
        self.signatures = signatures  # or a catalogue; None if the library describes itself
        self.content = content  # None for an installed library, which goes by its name
        self.cpu_features = cpu_features  # what a build for this very CPU may have used
        self.request: Request | None = None  # that built it, if this process did


def signatures_of(declare: str, name: str = "<declare>") -> bytes:
    from ._prototypes import require_declarations, signature_text

    text = checked_text("declare", declare)
    if text.endswith(".h") and text.split() == [text]:
        raise DeclarationError(f"'declare' takes prototypes; for a header, pass header={text!r}")
    return signature_text(require_declarations(text, name))


def load(
    path: object,
    declare: str | None,
    header: object = None,
    include_dirs: Iterable[object] = (),
    flags: Iterable[str] = (),
    declare_name: str = "<declare>",
) -> Library:
    if header is None and (include_dirs or flags):
        raise TypeError("'include_dirs' and 'flags' are for reading a 'header', and none is given")
    if header is None and declare is None:
        return load_file(path, None)
    from ._build.header_request import HeaderRequest, is_printed
    from ._build.headers import obtain

    if header is None and declare is not None and not is_printed(declare):
        return load_file(path, signatures_of(declare, declare_name))
    library = shared_object(path)
    request = HeaderRequest(library, header, include_dirs, flags, declare, declare_name)
    return load_file(library.name, obtain(request))


def shared_object(path: object) -> _catalogue.SharedObject:
    name = _file_or_name(path)
    try:
        return _catalogue.SharedObject(name)
    except LoadError as error:
        raise _with_advice(error, name) from None


def _file_or_name(path: object) -> str:
    name = path_text("path", path)
    return files.absolute(name) if "/" in name or os.path.isfile(name) else name


def _with_advice(error: LoadError, name: str) -> LoadError:
    from . import _system

    if "undefined symbol: " in str(error) and "tvm" not in str(error).lower():
        return LoadError(
            f"{error}; it needs a library that it does not link, so open that one first, with "
            "ctypes.CDLL(name, os.RTLD_GLOBAL) or in LD_PRELOAD"
        )
    is_unknown = "/" not in name and _stamp_of_loaded(name) is None
    if is_unknown and (other := _system.versioned_name(name)):
        return LoadError(f"{error}; did you mean {other!r}?")
    return error


def load_file(path: object, signatures: bytes | None) -> Library:
    name = _file_or_name(path)
    if "/" not in name:
        return load_named(name, signatures)
    try:
        stamp = files.stamp(os.stat(name))
        if signatures is not None and _is_installed(name):
            return _open((name, stamp, signatures), name, Origin(name, signatures, None))
        data = files.read(name)
        content = Content(data, files.digest(data))
        key = (name, content.digest, signatures)
        if b"\0libtvm_ffi.so\0" in data and b"\0dlcall_library\0" not in data:
            from ._tvm_ffi.loading import prepare

            prepare(name)
        library = _open(key, name, Origin(name, signatures, content))
        if files.stamp(os.stat(name)) != stamp:
            _loaded.pop(key, None)
            _by_content.pop(key, None)
            raise LoadError(f"cannot load {name}: it changed while it was being loaded")
    except OSError as error:
        raise LoadError(f"cannot load {name}: {error.strerror}") from None
    return library


def load_named(name: str, signatures: bytes | None) -> Library:
    """An installed library. A bare name is left to the system's search."""
    if "/" in name:
        return load_file(name, signatures)
    stamp = _stamp_of_loaded(name)
    library = _open((name, stamp, signatures), name, Origin(name, signatures, None))
    if stamp is not None:
        return library
    return _loaded.setdefault((name, _stamp_of_loaded(name), signatures), library)


def _stamp_of_loaded(name: str) -> files.Stamp | None:
    """Of the file that now stands where `name` was found. None if it has not been loaded."""
    path = _core._path_if_loaded(os.fsencode(name))
    try:
        return None if path is None else files.stamp(os.stat(path))
    except OSError:
        return ()


def load_built(built: cache.Built, request: Request) -> Library:
    for name, (path, digest) in built.links.items():
        first_path, first_digest = _linked.get(name, (path, digest))
        if first_digest != digest:
            other = "an earlier version of it" if first_path == path else first_path
            raise LoadError(
                f"cannot load a library that links {path}: this process has loaded {other} as "
                f"{os.fsdecode(name)}, and would run that instead; give it another name or soname, "
                "or restart"
            )
    library = load_cached(
        built, Origin(None, None, Content(built.data, built.digest), request.cpu_features())
    )
    library.__origin__.request = request
    for name, link in built.links.items():
        _linked.setdefault(name, link)
    return library


def load_cached(built: cache.Built, origin: Origin) -> Library:
    try:
        return _open((built.path, built.digest, origin.signatures), built.path, origin)
    except (LoadError, FileNotFoundError):
        if os.path.exists(built.path):
            raise
    # Someone cleared the cache just now.
    path = cache.store(built.data).path
    return _open((path, built.digest, origin.signatures), path, origin)


def _reduce_struct_class(cls: Any) -> tuple[Any, ...]:
    name = cls.__c_struct__["name"]
    for library in loaded():
        if name in _core._struct_names(library).values() and struct_class(library, name) is cls:
            return struct_class, (library, name)
    raise TypeError(f"cannot pickle {name}: its library has been replaced since it was loaded")


def loaded() -> list[Library]:
    return list(_loaded.values())


def find_loaded(name: str | None, digest: str, signatures: bytes | None) -> Library | None:
    """Equal files of different names are different libraries, each with its own variables."""
    return _by_content.get((name, digest, signatures))


def _is_installed(path: str) -> bool:
    """Such a library belongs with its neighbours, and a copy of it would be a second instance."""
    roots = (
        "/lib/",
        "/lib64/",
        "/usr/lib/",
        "/usr/lib64/",
        "/usr/local/lib/",
        sys.prefix + "/lib/",
    )
    return path.startswith(roots) or "/site-packages/" in path or "/dist-packages/" in path


def _functions(path: str, signatures: bytes | None, owner: Library) -> list[_core.Function]:
    """A declared name may be a tvm-ffi export and a C symbol too, so the bridge is asked first."""
    if signatures is None:
        try:
            return _core.load(os.fsencode(path), None, owner)
        except LoadError:
            # The bridge could only say of a damaged kernel file that it is no shared library.
            if "/" in path and os.path.isfile(path) and files.read(path)[:4] != b"\x7fELF":
                raise
    from ._tvm_ffi.loading import load

    functions = load(path, signatures, owner)
    return _core.load(os.fsencode(path), signatures, owner) if functions is None else functions


def _bound_whole(path: str, signatures: bytes | None) -> Library:
    library = object.__new__(Library)
    functions = _functions(path, signatures, library)
    library.__functions__ = {function.__name__: function for function in functions}
    for name, function in library.__functions__.items():
        if is_dunder(name):
            raise LoadError(f"cannot load {path}: the name {name!r} is reserved by Python")
        setattr(library, name, function)
    for name, struct in struct_attributes(library, library.__functions__).items():
        setattr(library, name, struct_class(library, struct))
    return library


def _open(key: tuple[object, ...], path: str, origin: Origin) -> Library:
    library = _loaded.get(key)
    if library is not None:
        return library
    if origin.content and origin.content.may_need_sanitizer:
        from ._build.debugging import require_sanitizer

        require_sanitizer(path, origin.content.read() or b"")
    try:
        if origin.signatures and _catalogue.is_catalogue(origin.signatures):
            library = _catalogue.open_catalogued(path, origin.signatures)
        else:
            library = _bound_whole(path, origin.signatures)
    except LoadError as error:
        raise _with_advice(error, path) from None
    if origin.content:
        origin.content.hold(path)
    library.__file__ = path
    library.__origin__ = origin
    if structs := _core._struct_names(library):
        import copyreg

        metaclass = type(struct_class(library, structs.popitem()[1]))
        copyreg.pickle(metaclass, _reduce_struct_class)
    library = _loaded.setdefault(key, library)
    if origin.content:
        _by_content.setdefault((origin.name, origin.content.digest, origin.signatures), library)
    return library
