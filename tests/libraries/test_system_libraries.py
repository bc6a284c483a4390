"""Everyday jobs with zlib, zstd, SQLite, stb_image and libc, with no C and no ctypes."""

import gc
import math
import os
import signal
import sqlite3
import zlib

import numpy as np
import pytest
from library_support import example, printed_by

import dlcall

pytestmark = pytest.mark.needs(package="system_headers")

DATA = np.random.default_rng(0).integers(0, 4, 50_000, "u1").tobytes()
CHUNKS = [DATA[start : start + 7000] for start in range(0, len(DATA), 7000)]


def test_zlib_streams_with_its_header_alone():
    z = dlcall.load("libz.so.1", header="zlib.h")

    def pump(step, stream, chunks):
        output, window = bytearray(), bytearray(1024)
        for chunk in [*chunks, b""]:
            stream.next_in, stream.avail_in = bytearray(chunk), len(chunk)
            stream.avail_out = 0
            while not stream.avail_out:
                stream.next_out, stream.avail_out = window, len(window)
                status = step(stream, z.Z_NO_FLUSH if chunk else z.Z_FINISH)
                output += window[: len(window) - stream.avail_out]
        assert status == z.Z_STREAM_END
        return bytes(output)

    stream = z.z_stream()
    assert z.deflateInit(stream, z.Z_BEST_SPEED) == z.Z_OK
    packed = pump(z.deflate, stream, CHUNKS)
    assert (stream.total_in, z.deflateEnd(stream)) == (len(DATA), z.Z_OK)
    assert zlib.decompress(packed) == DATA
    assert z.inflateInit(stream) == z.Z_OK
    assert pump(z.inflate, stream, [packed[:100], packed[100:]]) == DATA
    assert z.inflateEnd(stream) == z.Z_OK
    assert z.zlibVersion() == zlib.ZLIB_RUNTIME_VERSION
    assert not any(hasattr(z, name) for name in ("read", "SEEK_SET", "INT_MAX", "timeval"))


def test_zlib_has_its_large_file_names_where_a_flag_asks_for_them(tmp_path):
    z = dlcall.load("libz.so.1", header="zlib.h", flags=["-D_FILE_OFFSET_BITS=64"])
    assert z.gzopen is z.gzopen64
    file = z.gzopen(tmp_path / "a.gz", "wb")
    assert (z.gzwrite(file, b"hello", 5), z.gzclose(file)) == (5, z.Z_OK)
    assert zlib.decompress((tmp_path / "a.gz").read_bytes(), 16 + z.MAX_WBITS) == b"hello"


def test_zstd_streams():
    zstd = dlcall.load(
        "libzstd.so.1",
        header="zstd.h",
        declare="""
        DLC_DESTRUCTOR size_t ZSTD_freeCCtx(ZSTD_CCtx *context);
        DLC_DESTRUCTOR size_t ZSTD_freeDCtx(ZSTD_DCtx *context);
        """,
    )

    def pump(step, chunks):
        output, window = bytearray(), bytearray(1024)
        for chunk in chunks:
            source = zstd.ZSTD_inBuffer(src=chunk, size=len(chunk))
            left = 1
            while source.pos < source.size or (left and chunk is chunks[-1]):
                sink = zstd.ZSTD_outBuffer(dst=window, size=len(window))
                left = step(sink, source, chunk is chunks[-1])
                if zstd.ZSTD_isError(left):
                    raise ValueError(zstd.ZSTD_getErrorName(left))
                output += window[: sink.pos]
        return bytes(output)

    with zstd.ZSTD_createCCtx() as packer, zstd.ZSTD_createDCtx() as unpacker:

        def pack(sink, source, is_last):
            mode = zstd.ZSTD_e_end if is_last else zstd.ZSTD_e_continue
            return zstd.ZSTD_compressStream2(packer, sink, source, mode)

        def unpack(sink, source, _):
            return zstd.ZSTD_decompressStream(unpacker, sink, source)

        packed = pump(pack, CHUNKS)
        assert int.from_bytes(packed[:4], "little") == zstd.ZSTD_MAGICNUMBER
        assert len(packed) < len(DATA) / 2
        assert pump(unpack, [packed[:100], packed[100:]]) == DATA
        with pytest.raises(ValueError, match="Unknown frame descriptor"):
            pump(unpack, [b"no frame at all"])


def test_the_sqlite_example_runs(capsys):
    assert printed_by("sqlite_query", capsys) == [
        *("Europa 1560.8", "Io 1821.6", "Ganymede 2634.1"),
        "{'moons': '3', 'rings': None}",
        "error 1: no such table: planets",
    ]


def test_a_statement_outlives_the_name_of_its_connection_and_both_are_freed():
    sql = example("sqlite_query")["sql"]
    before = sql.sqlite3_memory_used()
    statement = sql.sqlite3_prepare_v2(sql.sqlite3_open(":memory:"), "select upper(?)")
    gc.collect()
    sql.sqlite3_bind_text(statement, 1, "".join(["tran", "sient"]))
    assert sql.sqlite3_step(statement) == sql.SQLITE_ROW
    assert sql.sqlite3_column_text(statement, 0) == "TRANSIENT"
    assert sql.sqlite3_memory_used() > before
    del statement
    assert sql.sqlite3_memory_used() == before
    assert sql.sqlite3_version == sqlite3.sqlite_version


def test_an_exception_in_a_row_callback_is_raised_from_exec():
    sql = example("sqlite_query")["sql"]
    with sql.sqlite3_open(":memory:") as db, pytest.raises(KeyError, match="7"):
        sql.sqlite3_exec(db, "select 7", lambda _, n, values, names: {}[values[0]])


def test_stb_decodes_into_a_tensor_with_no_copy():
    stb = dlcall.load(
        "libstb.so.0",
        header="stb/stb_image.h",
        declare="""
        #define LOAD stbi_load_from_memory(const stbi_uc file[size], int size, DLC_OUT int *w, \\
            DLC_OUT int *h, DLC_OUT int *channels, int wanted DLC_FIXED(STBI_default))
        DLC_CHECK(result != NULL) DLC_FREE(stbi_image_free) DLC_SHAPE(h, w, channels)
        stbi_uc *LOAD;
        """,
        tensor_cls=np.ndarray,
    )
    pixels = np.frombuffer(DATA[:105], "u1").reshape(5, 7, 3)
    image, *size = stb.stbi_load_from_memory(b"P6 7 5 255\n" + pixels.tobytes())
    assert size == [7, 5, 3]
    assert not image.flags.owndata
    corner = image[3:, 4:]
    del image
    gc.collect()
    np.testing.assert_array_equal(corner, pixels[3:, 4:])
    with pytest.raises(RuntimeError, match="stbi_load_from_memory"):
        stb.stbi_load_from_memory(b"no image")
    assert stb.stbi_failure_reason() == "unknown image type"


@pytest.fixture(scope="module")
def libc():
    return dlcall.load(
        "libc.so.6",
        header=["stdio.h", "stdlib.h", "string.h", "signal.h", "sys/stat.h", "unistd.h"],
        declare="""
        void qsort(double x[n], size_t n, size_t size DLC_FIXED(sizeof(double)),
                   int (*compare)(const double a[1], const double b[1]));
        DLC_CHECK(result == 0, errno) int stat(const char *path, DLC_OUT struct stat *status);
        int sscanf(const char *text, const char *format DLC_FIXED("%d"), DLC_OUT int *value);
        """,
    )


def test_qsort_calls_a_python_comparator(libc):
    x = np.random.default_rng(2).random(200)
    expected = np.sort(x)[::-1]
    libc.qsort(x, lambda a, b: int(np.sign(b[0] - a[0])))
    np.testing.assert_array_equal(x, expected)


def test_libc_has_its_structs_labels_keywords_and_variables(libc, tmp_path):
    assert libc.stat(__file__).st_size == os.path.getsize(__file__)
    assert isinstance(libc.stat("."), libc.struct_stat)
    with pytest.raises(FileNotFoundError):
        libc.stat(tmp_path / "absent")
    assert libc.sscanf(" 42") == (1, 42)
    assert (libc.raise_(0), libc.SIGTERM, libc.div(7, 2).rem) == (0, signal.SIGTERM, 1)
    assert libc.fileno(libc.stderr) == 2
    # The symbol strerror_r is GNU's, which returns a pointer. The header's label leads to POSIX's.
    text = bytearray(64)
    assert libc.strerror_r(2, text, len(text)) == 0
    assert text.rstrip(b"\0").decode() == os.strerror(2)
    # An executable that uses a variable has its own copy, and the library's is then stale.
    assert libc.__environ


def test_libm_has_its_constants_and_complex_functions():
    libm = dlcall.load("libm.so.6", header=["math.h", "complex.h"])
    assert (libm.M_PI, libm.INFINITY, libm.ldexp(3, 2)) == (math.pi, math.inf, 12)
    assert libm.csqrt(-4) == 2j
    assert not hasattr(libm, "malloc")


def test_the_advice_for_bytes_with_a_nul_works():
    declare = "int memcmp(const char *a {0}, const char *b {0}, size_t n);"
    with pytest.raises(ValueError, match=r"has a NUL.*give it a DLC_SHAPE"):
        dlcall.load("libc.so.6", declare.format("")).memcmp(b"\0a", b"\0b", 2)
    assert dlcall.load("libc.so.6", declare.format("DLC_SHAPE(n)")).memcmp(b"\0a", b"\0b") < 0
