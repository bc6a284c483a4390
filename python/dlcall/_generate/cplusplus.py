"""What stands before the thunks of a C++ unit.

C++11. Every name has a prefix, as the user's macros are still defined.
"""

from .._prototypes.model import Slot

_EXCEPTIONS = r"""
#include <cxxabi.h>
#include <exception>
#pragma GCC diagnostic ignored "-Wold-style-cast"
#ifdef __clang__
#pragma GCC diagnostic ignored "-Wmismatched-tags"
#endif

#ifdef __cpp_exceptions
__attribute__((__unused__)) static dlc_status dlc_caught_(dlc_ctx *dlc_to, const char *dlc_file,
                                                          int dlc_line) {
    const char *dlc_text = "a C++ exception that is not a std::exception";
    try {
        throw;
#ifdef __GLIBCXX__
    } catch (abi::__forced_unwind &) {
        throw; /* the thread is exiting, and stopping that aborts the process */
#endif
    } catch (const std::exception &dlc_error) {
        dlc_text = dlc_error.what();
    } catch (...) {
    }
    dlc_to->api->fail(dlc_to, dlc_file, dlc_line, "RuntimeError", "%s", dlc_text);
    return DLC_ERROR;
}
#define DLC_GUARDED_(...) \
    try { \
        __VA_ARGS__ \
    } catch (...) { \
        return dlc_caught_(dlc_ctx_, __FILE__, __LINE__); \
    }
#else
#define DLC_GUARDED_(...) __VA_ARGS__
#endif
"""

# Picks a function, and compares its types with the declared ones. Device code can have it too.
AGREEMENT = r"""
template <class dlc_T> using dlc_same_ = dlc_T;

#ifdef __cpp_noexcept_function_type
template <class dlc_R, class... dlc_A> auto dlc_sure_(dlc_R (*)(dlc_A...))
    -> dlc_R (*)(dlc_A...) noexcept;
#endif

/* Of several overloads, the one with exactly the declared type, or else with integers for its
 * enums; of one function, that function. */
template <class dlc_Exact, class dlc_Bare> struct dlc_pick_ {
    static constexpr dlc_Exact *dlc_from(dlc_Exact *dlc_f, int, int) { return dlc_f; }
    static constexpr dlc_Bare *dlc_from(dlc_Bare *dlc_f, int, long) { return dlc_f; }
#ifdef __cpp_noexcept_function_type
    /* To gcc, dropping noexcept is a conversion, which would leave the choice ambiguous. */
    typedef decltype(dlc_sure_((dlc_Exact *)nullptr)) dlc_SureExact;
    typedef decltype(dlc_sure_((dlc_Bare *)nullptr)) dlc_SureBare;
    static constexpr dlc_Exact *dlc_from(dlc_SureExact dlc_f, int, int) { return dlc_f; }
    static constexpr dlc_Bare *dlc_from(dlc_SureBare dlc_f, int, long) { return dlc_f; }
#endif
    template <class dlc_F> static constexpr dlc_F *dlc_from(dlc_F *dlc_f, long, long) {
        return dlc_f;
    }
};

/* A function's return type, then its parameters. */
template <class... dlc_T> struct dlc_list_ {
    static constexpr int dlc_count = (int)sizeof...(dlc_T) - 1;
};
template <class dlc_R, class... dlc_A> dlc_list_<dlc_R, dlc_A...> dlc_parts_(dlc_R (*)(dlc_A...));
template <class dlc_R, class... dlc_A>
dlc_list_<dlc_R, dlc_A...> dlc_parts_(dlc_R (*)(dlc_A..., ...));

template <int dlc_k, class dlc_L> struct dlc_item_;
template <class dlc_T, class... dlc_A> struct dlc_item_<0, dlc_list_<dlc_T, dlc_A...>> {
    typedef dlc_T dlc_type;
};
template <int dlc_k, class dlc_T, class... dlc_A>
struct dlc_item_<dlc_k, dlc_list_<dlc_T, dlc_A...>> : dlc_item_<dlc_k - 1, dlc_list_<dlc_A...>> {};
template <int dlc_k, class dlc_L> using dlc_at_ = typename dlc_item_<dlc_k, dlc_L>::dlc_type;

/* One type for all that have the same values in the same bits. */
template <class dlc_T, bool = __is_enum(dlc_T), class = void> struct dlc_bits_ {
    typedef dlc_T dlc_type;
};
template <class dlc_T> struct dlc_bits_<dlc_T, true> : dlc_bits_<__underlying_type(dlc_T)> {};
template <> struct dlc_bits_<long long> : dlc_bits_<long> {};
template <> struct dlc_bits_<unsigned long long> : dlc_bits_<unsigned long> {};
#ifdef __CUDACC__
template <> struct dlc_bits_<struct __half> : dlc_bits_<dlc_f16> {};
template <> struct dlc_bits_<struct __nv_bfloat16> : dlc_bits_<dlc_bf16> {};
template <> struct dlc_bits_<struct __nv_fp8_e4m3> : dlc_bits_<dlc_f8e4m3> {};
template <> struct dlc_bits_<struct __nv_fp8_e5m2> : dlc_bits_<dlc_f8e5m2> {};
template <> struct dlc_bits_<struct __nv_fp8_e8m0> : dlc_bits_<dlc_f8e8m0> {};
template <> struct dlc_bits_<struct __nv_fp4x2_e2m1> : dlc_bits_<dlc_f4e2m1x2> {};
#endif
#ifndef __CUDACC_RTC__
/* std::complex, without the cost of including it. */
template <template <class> class dlc_C>
struct dlc_bits_<dlc_C<float>, false, decltype((void)((dlc_C<float> *)1)->imag())>
    : dlc_bits_<float _Complex> {};
template <template <class> class dlc_C>
struct dlc_bits_<dlc_C<double>, false, decltype((void)((dlc_C<double> *)1)->imag())>
    : dlc_bits_<double _Complex> {};
#endif

template <class dlc_A, class dlc_B> struct dlc_equal_ {
    static constexpr bool dlc_yes = false;
};
template <class dlc_A> struct dlc_equal_<dlc_A, dlc_A> {
    static constexpr bool dlc_yes = true;
};

constexpr bool dlc_one_(const volatile void *dlc_a, const volatile void *dlc_b) {
    return dlc_a == dlc_b;
}

/* C and C++ disagree on the signedness of an enum, so an enum matches either. */
template <class dlc_From, class dlc_To, bool dlc_enum> struct dlc_alike_ {
    typedef typename dlc_bits_<dlc_From>::dlc_type dlc_A;
    typedef typename dlc_bits_<dlc_To>::dlc_type dlc_B;
    static constexpr bool dlc_yes =
        dlc_equal_<dlc_A, dlc_B>::dlc_yes ||
        ((dlc_enum || __is_enum(dlc_From) || __is_enum(dlc_To)) &&
         (dlc_equal_<dlc_A, int>::dlc_yes || dlc_equal_<dlc_A, unsigned>::dlc_yes) &&
         (dlc_equal_<dlc_B, int>::dlc_yes || dlc_equal_<dlc_B, unsigned>::dlc_yes));
};

/* What two pointers point to. const may be gained, never lost. */
template <class dlc_From, class dlc_To>
struct dlc_element_ : dlc_alike_<dlc_From, dlc_To, false> {};
template <class dlc_From, class dlc_To>
struct dlc_element_<dlc_From, const dlc_To> : dlc_element_<dlc_From, dlc_To> {};
template <class dlc_From, class dlc_To>
struct dlc_element_<const dlc_From, const dlc_To> : dlc_element_<dlc_From, dlc_To> {};
template <> struct dlc_element_<char, signed char> : dlc_equal_<char, char> {};
template <> struct dlc_element_<char, unsigned char> : dlc_equal_<char, char> {};

/* Whether a dlc_From can be handed over as a dlc_To. */
template <class dlc_From, class dlc_To, bool dlc_enum>
struct dlc_agrees_ : dlc_alike_<dlc_From, dlc_To, dlc_enum> {};
template <class dlc_From, class dlc_To, bool dlc_enum>
struct dlc_agrees_<dlc_From *, dlc_To *, dlc_enum> : dlc_element_<dlc_From, dlc_To> {};
"""

SUPPORT = _EXCEPTIONS + AGREEMENT


def agreements(slot: Slot, actual: str) -> list[str]:
    """Conditions, of which one holds if the slot can be handed over as the type `actual`."""
    shaped = [spelling for spelling in slot.spellings[1:] if "[" in spelling]
    return [
        f"dlc_agrees_<{spelling}, {actual}, {int(slot.enum)}>::dlc_yes"
        for spelling in (slot.spellings[0], *shaped[:1])
    ]
