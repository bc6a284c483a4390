"""Reading, identifying and atomically writing files."""

import errno
import os
import stat

try:
    # hashlib would load OpenSSL, which takes longer than all the rest of a cache hit.
    from _blake2 import blake2b
except ImportError:
    from hashlib import blake2b

ABSENT = ""
NOT_A_FILE = "not a file"

# The user's smaller files are hashed every time, so that no timestamp is trusted.
LARGE = 256 << 10

Stamp = tuple[int, ...]


def absolute(path: str) -> str:
    """Unlike abspath, it leaves "link/.." to the file system."""
    whole = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    return whole if ".." in whole.split("/") else os.path.normpath(whole)


def encode(text: str) -> bytes:
    """UTF-8, whatever the locale. Bytes that `decode` could not read come back as they were."""
    return text.encode("utf-8", "surrogateescape")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=32).hexdigest()


def is_hash(content: str) -> bool:
    return content not in (ABSENT, NOT_A_FILE)


def stamp(status: os.stat_result) -> Stamp:
    return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def read_descriptor(descriptor: int, size: int) -> bytes:
    parts, done = [], 0
    while done < size and (part := os.pread(descriptor, size - done, done)):
        parts.append(part)
        done += len(part)
    return b"".join(parts)


def read_with_status(path: str) -> tuple[bytes, os.stat_result]:
    """Refuses pipes and devices, which might never end."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file", path)
        return read_descriptor(descriptor, status.st_size), status
    finally:
        os.close(descriptor)


def read(path: str) -> bytes:
    return read_with_status(path)[0]


def identify(path: str, known: tuple[str, Stamp] | None = None) -> tuple[str, Stamp]:
    """What is at `path` (a hash, ABSENT or NOT_A_FILE) and its stamp. `known` spares the hashing.

    The file is opened even so: on NFS only that makes its attributes current.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except (OSError, ValueError):
        return ABSENT, ()
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return NOT_A_FILE, ()
        if known and known[1] == stamp(status):
            return known
        hasher = blake2b(digest_size=32)
        for start in range(0, status.st_size, 1 << 20):
            hasher.update(os.pread(descriptor, min(status.st_size - start, 1 << 20), start))
        return hasher.hexdigest(), stamp(status)
    finally:
        os.close(descriptor)


def identify_program(path: str) -> str:
    """Compilers run to hundreds of megabytes, so a large one goes by its size and date."""
    try:
        status = os.stat(path)
    except OSError:
        return ABSENT
    return identify(path)[0] if status.st_size < LARGE else f"{status.st_size} {status.st_mtime}"


def write_atomically(path: str, data: bytes, mode: int, replace: bool = True) -> None:
    """Readers see the old file or the whole new one. Without `replace`, an old one may stay."""
    temporary = os.path.join(os.path.dirname(path), f".dlcall-{os.urandom(8).hex()}.tmp")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        if not replace:
            try:
                return os.link(temporary, path)
            except FileExistsError:
                return None
            except OSError:
                pass  # this file system has no hard links
        os.replace(temporary, path)
    finally:
        if os.path.lexists(temporary):
            os.unlink(temporary)
