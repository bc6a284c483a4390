"""Finding prototypes in preprocessed source and in `declare=` text."""

import pytest
from prototype_tools import HEADER, declared, preprocess, records, run_compiler, scan

from dlcall import _prototypes as front
from dlcall._errors import DeclarationError
from dlcall._prototypes.distribution import distribute

COMPILERS = pytest.mark.parametrize("cc", ["gcc", "clang"])


@COMPILERS
def test_only_exported_functions_are_found_among_headers_and_bodies(cc):
    headers = ["stdio", "stdlib", "math", "complex", "pthread", "signal", "stdatomic", "string"]
    source = "".join(f"#include <{name}.h>\n" for name in headers)
    source += r"""#line 1 "k.c"
        /* DLC_EXPORT void commented(void); } */
        static const char *text = "DLC_EXPORT void quoted(void); {";
        static struct point { int x; } points[] = {{1}, {'}'}}, *first(void);
        struct point *helper(void) { switch (*text) { case'{': break; } return points; } // }
        #define KERNEL(T) DLC_EXPORT_AS(sum) T sum_##T(int n, const T x[n]) { return x[n - 1]; }
        KERNEL(float) KERNEL(double)
        __attribute__((hot)) DLC_EXPORT
        pid_t
        (split)(FILE *file,
                float complex *z) { return 0; }
        DLC_EXPORT int one(void), two(int);
    """
    found = scan(source, cc)
    assert [(each.name, each.symbol, each.file, each.line) for each in found] == [
        ("sum", "sum_float", "k.c", 6),
        ("sum", "sum_double", "k.c", 6),
        ("split", "split", "k.c", 9),
        ("one", "one", "k.c", 11),
        ("two", "two", "k.c", 11),
    ]
    assert records(found[2:3])[2] == "array z type=complex64 write flat"


@COMPILERS
def test_doc_comments_become_docstrings(cc):
    source = """
        /** One line. */ DLC_EXPORT void a(void);
        /**
         * Größe, 100%.
         *
         *     indented
         */
        DLC_EXPORT void b(void);
        /* Plain. */
        DLC_EXPORT void c(void);
        /** Of the macro. */
        #define N 1

        DLC_EXPORT void d(void);
        /** Of the variable. */
        int variable;
        DLC_EXPORT void e(void);
        /*********/
        DLC_EXPORT void f(void);
    """
    expected = ["One line.", "Größe, 100%.\n\n    indented", "", "", "", ""]
    assert [each.doc for each in scan(source, cc)] == expected
    assert [each.doc for each in scan(source.replace("\n", "\r\n"), cc)] == expected
    assert [each.doc for each in front.parse_declarations(source)] == expected


@COMPILERS
def test_odd_bytes_in_comments_and_file_names_are_escaped(cc):
    source = '#line 7 "a \\"b\\"\\\\é.c"\n/** caf\udce9 */ DLC_EXPORT void f(void);'
    text = front.signature_text(scan(source, cc))
    assert b""" file='a "b"\\%C3%A9.c' line=7 doc=caf%E9 """ in text


def test_a_nul_in_an_asm_label_is_refused():
    with pytest.raises(DeclarationError, match="with no NUL"):
        front.parse_declarations('int f(void) __asm__("f\\0g");')


def test_a_nul_ends_the_name_in_a_line_marker():
    assert b" file=a line=7" in front.signature_text(
        front.scan('# 7 "a\\0b"\nDLC_EXPORT void f();')
    )


def test_a_comment_that_keeps_clang_from_closing_a_brace_is_noticed():
    source = "#define END(x) }\nnamespace a { END //\n (1)\nDLC_EXPORT void f();"
    with pytest.raises(front.CommentsInterfere):
        front.scan_cplusplus(preprocess(HEADER + source, "clang++"))


def test_a_comment_before_a_directive_is_never_misread():
    source = HEADER + "/* c */ #define N 2\n#ifndef N\n#define N 1\n#endif\n"
    source += "DLC_EXPORT void f(int x DLC_DEFAULT(N));"
    with pytest.raises(front.CommentsInterfere, match=r"k\.c:1: "):
        front.scan(preprocess(source))
    plain = run_compiler("gcc", source, "-E", "-DDLC_SCANNING")
    assert records(front.scan(plain)) == ["number x type=int32 default=2"]


FULL = "void f(int n, const float x[n], int k DLC_DEFAULT(2))"


@pytest.mark.parametrize(
    "source",
    [
        f"DLC_EXPORT {FULL}; DLC_EXPORT {FULL} {{}}",
        f"DLC_EXPORT {FULL}; void f(int m, const float *y, int j) {{}}",
        f"DLC_EXPORT {FULL}; DLC_EXPORT void f(int m, const float y[m], int j DLC_DEFAULT(2)) {{}}",
        f"DLC_EXPORT void f(int, const float *, int); {FULL} {{}}",
    ],
)
def test_a_prototype_and_its_definition_are_one_function(source):
    assert records(scan(source)) == declared(FULL)


@pytest.mark.parametrize(
    ("definition", "subject"),
    [
        ("DLC_EXPORT " + FULL.replace("(2)", "(3)"), "annotations of 'k'"),
        (FULL.replace("DEFAULT", "FIXED"), "annotations of 'k'"),
        ("void f(int n, const float x[n + 1], int k)", "dimensions of 'x'"),
        ("DLC_EXPORT_AS(b) " + FULL, "DLC_EXPORT_AS"),
    ],
)
def test_a_definition_may_not_contradict_its_prototype(definition, subject):
    with pytest.raises(DeclarationError, match=rf"k\.c:2: f.* k\.c:1 disagree on .*{subject}"):
        scan(f"DLC_EXPORT_AS(a) {FULL};\n{definition} {{}}")


def test_two_files_may_not_contradict_each_other():
    first = scan(f"DLC_EXPORT {FULL};")
    assert records(first + scan(f"DLC_EXPORT {FULL} {{}}")) == declared(FULL)
    with pytest.raises(DeclarationError, match="annotations of 'k'"):
        records(first + scan(f"DLC_EXPORT {FULL.replace('(2)', '(3)')} {{}}"))


def test_in_c_a_dimension_cannot_name_a_later_parameter():
    source = "int n; DLC_EXPORT void f(const float x[n], int n);"
    with pytest.raises(DeclarationError, match="move 'n' before"):
        scan(source)
    assert declared(source) == ["array x type=float32 dim=n", "number n type=int32 inferred"]


PASTED = """\
/* A header. */
#ifndef LIB_H
#define LIB_H
#pragma once
#include <stddef.h>
#ifdef __cplusplus
extern "C" {
#endif
#define API extern __attribute__((visibility("default")))
#define BLOCK \\
    (2 * 2) // lanes
#define UNUSED(x) (void)x
#if defined(_WIN32) || BLOCK > 4
typedef short count;
#elif 1 << 40
typedef unsigned long count;
#else
#error don't
#endif
typedef enum Order { RowMajor = 101, ColMajor, } Order;
struct state; struct other { int (*f)(void); union { int a; } u; };
extern const char *version;
static inline float *helper(float **p) { return *p; }
API int run(const Order order DLC_FIXED(ColMajor), const float x[n][BLOCK], count n,
            struct state *, std::size_t) noexcept __attribute__((nonnull(2)));
#ifdef __cplusplus
}
#endif
#endif
"""


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_header_can_be_pasted_however_it_was_saved(start, newline):
    (found,) = front.parse_declarations(start + PASTED.replace("\n", newline))
    assert (found.file, found.line) == ("<declare>", 24)
    assert records([found]) == [
        "returns number type=int32",
        "number order type=uint32 fixed=102",
        "array x type=float32 dim=n dim=4",
        "number n type=uint64 inferred",
        "handle arg3 type=state",
        "number arg4 type=uint64",
    ]


def test_the_simple_cplusplus_of_headers_is_read():
    text = """extern "C" { class Cache; using real = float; enum class Mode : uint8_t { a, b };
        [[nodiscard]] extern "C" real f(Cache *c, Mode m) throw(); }"""
    assert declared(text) == [
        "returns number type=float32",
        "handle c type=Cache",
        "number m type=uint8",
    ]


def test_an_asm_label_names_the_symbol():
    (found,) = front.parse_declarations('int f(void) __asm__("" "f64")')
    assert (found.name, found.symbol) == ("f", "f64")


def test_one_symbol_can_be_declared_under_two_names():
    text = "DLC_EXPORT_AS(a) int f(int x DLC_FIXED(1)); DLC_EXPORT_AS(b) int f(int x DLC_FIXED(2));"
    assert [line for line in declared(text) if "fixed" in line] == [
        "number x type=int32 fixed=1",
        "number x type=int32 fixed=2",
    ]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("#ifdef ILP64\n#endif", "depends on 'ILP64'"),
        ("#if VERSION > 2\n#endif", "depends on 'VERSION'"),
        ("#ifndef INT\n#define INT int\n#endif", "depends on 'INT'"),
        ("#if 1", "no #endif"),
        ("#endif", "no #if"),
        ("#error no", "stops at"),
        ("int f OF(int x, int y);", "given 2 arguments"),
        ("ZEXTERN int f(void);", "'ZEXTERN' is not a known type"),
        ("int f(void) int g(void);", "missing ';'"),
        ("int f(int x;", "never closed"),
        ('extern "C" { int f(void);', "never closed"),
        ("int f(void); }", "closes nothing"),
        ("int f(void); /* int g(void);", "comment is never closed"),
        ("namespace a { int f(void), g(void);", "never closed"),
        ("crc32", "not a declaration"),
        ("f(int x);", "not a known type"),
        ("typedef a b; typedef b a; a f(void);", "in terms of itself"),
    ],
)
def test_declarations_that_cannot_be_read_say_why(text, reason):
    with pytest.raises(DeclarationError, match=f"^<declare>:2: .*{reason}"):
        front.parse_declarations("#define OF(x) x\n" + text)


def test_defines_sees_only_global_functions():
    source = r"""
        #include <string>
        #include <cmath>
        namespace hidden { void a(); void used(); }
        using hidden::used;
        struct S { void b(); S(); int c; };
        void S::b() { void d(); }
        S::S() : c(1'000) {}
        const char *raw = R"x(" } void e(); )x";
        template <class T = int> T helper() { return T(); }
        extern "C" { void linked(); }
        namespace { void anonymous() {} }
        static int defined(int x) noexcept { return x; }
        int variable = helper<int>();
    """
    visible = {"used", "linked", "anonymous", "defined", "cbrt"}
    asked = visible | {"a", "b", "c", "d", "e", "variable", "stoi"}
    declared = front.parse_declarations("".join(f"void {name}(void);" for name in asked))
    in_unit, _ = distribute(declared, [preprocess(source, "g++")])
    assert {prototype.name for prototype in in_unit} == visible
