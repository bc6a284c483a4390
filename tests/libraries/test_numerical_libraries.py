"""Everyday jobs with GSL, FFTW and LAPACK, as Debian installs them, with no C and no ctypes."""

import gc
import math
import weakref

import numpy as np
import pytest
from library_support import example, printed_by

import dlcall

pytestmark = pytest.mark.needs(package="system_headers")


def test_the_gsl_example_runs(capsys):
    integral, oscillator, error = printed_by("gsl_ode", capsys)
    assert integral == "the integral is -4.000000"
    assert oscillator == f"the oscillator is at {math.cos(1):.6f}, with speed {-math.sin(1):.6f}"
    assert error.startswith("RuntimeError: gsl_integration_qags")
    assert "exceeded max number of iterations" in error


def test_an_exception_in_an_integrand_is_raised_from_the_quadrature():
    with pytest.raises(ZeroDivisionError):
        example("gsl_ode")["integrate"](lambda x: 1 / (x - 0.5), 0, 1)


def test_a_stiff_solver_calls_both_callbacks_after_its_system_was_dropped():
    gsl, calls = example("gsl_ode")["gsl"], set()
    matrix = np.array([[998.0, 1998], [-999, -1999]])

    def function(t, y, dydt, _):
        dydt[:] = matrix @ y
        return 0

    def jacobian(t, y, dfdy, dfdt, _):
        calls.add(dfdy.shape)
        dfdy[:], dfdt[:] = matrix, 0
        return 0

    system = gsl.gsl_odeiv2_system(function=function, jacobian=jacobian, dimension=2)
    driver = gsl.gsl_odeiv2_driver_alloc_y_new(system, gsl.gsl_odeiv2_step_bsimp, 1e-6, 1e-9, 0)
    del system, function, jacobian
    gc.collect()
    y = np.array([1.0, 0])
    assert gsl.gsl_odeiv2_driver_apply(driver, 0, 1, y) == 1
    assert y == pytest.approx(np.array([2, -1]) / math.e)
    assert calls == {(2, 2)}


@pytest.fixture(scope="module")
def gsl():
    library = dlcall.load(
        "libgsl.so.27",
        header=[f"gsl/gsl_{name}.h" for name in ("errno", "sf_gamma", "rng", "complex_math")],
        declare="""
        DLC_CHECK(result == GSL_SUCCESS, gsl_strerror)
        int gsl_sf_gamma_e(double x, DLC_OUT gsl_sf_result *value);
        DLC_DESTRUCTOR void gsl_rng_free(gsl_rng *r);
        """,
    )
    library.gsl_set_error_handler_off()
    return library


def test_a_special_function_gives_its_value_and_error(gsl):
    result = gsl.gsl_sf_gamma_e(0.5)
    assert abs(result.val - math.sqrt(math.pi)) <= result.err < 1e-14
    with pytest.raises(RuntimeError, match="domain error") as caught:
        gsl.gsl_sf_gamma_e(-1)
    assert caught.value.code == gsl.GSL_EDOM
    assert gsl.gsl_sf_lngamma_e(10, result) == gsl.GSL_SUCCESS
    assert result.val == pytest.approx(math.lgamma(10))


def test_a_generator_is_chosen_by_a_variable(gsl):
    assert gsl.gsl_rng_mt19937.name == "mt19937"
    with gsl.gsl_rng_alloc(gsl.gsl_rng_mt19937) as generator:
        gsl.gsl_rng_set(generator, 7)
        drawn = [gsl.gsl_rng_get(generator) for _ in range(5)]
    assert drawn == np.random.RandomState(7).randint(2**32, size=5, dtype="u4").tolist()


def test_a_struct_passes_and_returns_by_value(gsl):
    product = gsl.gsl_complex_mul(gsl.gsl_complex_rect(1, 2), gsl.gsl_complex_rect(3, 4))
    assert list(product.dat) == [-5, 10]


@pytest.mark.needs(package="libfftw3.so.3")
def test_the_fftw_example_runs(capsys):
    *peaks, error = printed_by("fftw_plan", capsys)
    assert peaks == ["the peak is in bin 3", "the peak is in bin 7"]
    assert "'spectrum' has shape (32,)" in error


@pytest.mark.needs(package="libfftw3.so.3")
def test_a_plan_keeps_its_arrays_until_it_is_destroyed():
    fftw = example("fftw_plan")["fftw"]
    signal, spectrum = np.random.default_rng(0).random(1000), np.empty(501, complex)
    expected, alive = np.fft.rfft(signal), weakref.ref(signal)
    plan = fftw.fftw_plan_dft_r2c_1d(signal, spectrum)
    del signal
    fftw.fftw_execute(plan)
    np.testing.assert_allclose(spectrum, expected, atol=1e-10)
    assert alive() is not None
    del plan
    assert alive() is None
    assert fftw.fftw_version.startswith("fftw-3")


@pytest.mark.parametrize(
    ("header", "declare"),
    [("fftw3.h", "typedef double _Complex fftw_complex;"), (["complex.h", "fftw3.h"], None)],
)
@pytest.mark.needs(package="libfftw3.so.3")
def test_fftw_takes_complex_arrays_where_its_pairs_are_complex_numbers(header, declare):
    fftw = dlcall.load("libfftw3.so.3", declare, header=header)
    x, y = np.arange(8) * 1j, np.empty(8, complex)
    plan = fftw.fftw_plan_dft_1d(8, x, y, fftw.FFTW_FORWARD, fftw.FFTW_ESTIMATE)
    fftw.fftw_execute(plan)
    fftw.fftw_destroy_plan(plan)
    np.testing.assert_allclose(y, np.fft.fft(x), atol=1e-12)


def test_fortran_lapack_solves_with_checked_sizes():
    lapack = dlcall.load(
        "liblapack.so.3",
        header="lapack.h",
        declare="""
        void LAPACK_dgesv(DLC_SCALAR const lapack_int *n, DLC_SCALAR const lapack_int *nrhs,
            double *a DLC_SHAPE(n, n) DLC_STRIDES(1, lda), DLC_SCALAR const lapack_int *lda,
            DLC_SCRATCH lapack_int *pivots DLC_SHAPE(n),
            double *b DLC_SHAPE(n, nrhs) DLC_STRIDES(1, ldb), DLC_SCALAR const lapack_int *ldb,
            DLC_OUT lapack_int *info);
        """,
    )
    rng = np.random.default_rng(1)
    a, b = rng.random((5, 5)), rng.random((5, 2))
    x = np.asfortranarray(b)
    assert lapack.dgesv_(np.asfortranarray(a), x) == 0
    np.testing.assert_allclose(a @ x, b)
    assert lapack.dgesv_(np.zeros((5, 5), order="F"), x) == 1
    with pytest.raises(ValueError, match=r"'b' has shape \(4, 2\)"):
        lapack.dgesv_(np.asfortranarray(a), x[:4])
    with pytest.raises(ValueError, match=r"expected strides \(1, lda\)"):
        lapack.dgesv_(a, x)
