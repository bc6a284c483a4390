"""backend="cpu": values against torch, and the faults that it reports."""

import pickle
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import dlcall

SOURCE = Path(__file__).with_name("cpu_kernels.cu")


@pytest.fixture(scope="module")
def lib():
    return dlcall.compile(files=[SOURCE], backend="cpu", flags=["-Wall", "-Werror"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def on_cpu(source, **options):
    return dlcall.compile(
        "#include <dlcall.h>\n" + source, language="cuda", backend="cpu", **options
    )


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def test_each_thread_has_its_indices_and_warps_run_along_x_first(lib):
    y = torch.from_dlpack(lib.indices())
    places = torch.cartesian_prod(*map(torch.arange, y.shape[:6]))
    assert y.reshape(-1, 7)[:, :6].tolist() == places.tolist()
    assert y.reshape(24, 45, 7)[:, :, 6].tolist() == [[0] * 32 + [32] * 13] * 24


def test_tiles_pass_through_static_shared_memory(lib):
    a, b = torch.randn(19, 21), torch.randn(21, 10)
    torch.testing.assert_close(lib.matmul(a, b), a @ b)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_dynamic_shared_memory_is_one_and_a_barrier_excuses_threads_that_returned(lib, dtype):
    x = torch.randn(3, 70, dtype=dtype)
    assert_same(lib.flip(x), x.flip(1))


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_a_block_votes_at_a_barrier(lib, share):
    x = torch.rand(1024) < share
    assert lib.block_votes(x).tolist() == [[x.sum(), x.any(), x.all()]] * 1024


@pytest.mark.parametrize(("by", "width"), [(1, 32), (5, 32), (3, 8), (9, 8), (0, 1), (31, 32)])
def test_shuffles_stay_within_their_width(lib, by, width):
    x, own = torch.randn(64, dtype=torch.float64), torch.arange(64)
    first = own // width * width
    sources = [
        first + by % width,
        torch.where(own - by >= first, own - by, own),
        torch.where(own + by < first + width, own + by, own),
        torch.where(own ^ by < first + width, own ^ by, own),
    ]
    assert_same(lib.shuffles(x, by, width), x[torch.stack(sources)])


@pytest.mark.parametrize(("low", "high"), [(-4, 4), (-9, 0), (0, 9)])
def test_votes_matches_and_reductions_in_divergent_lanes(lib, low, high):
    x = torch.randint(low, high, (32,), dtype=torch.int32)

    def lanes(chosen):
        return sum(1 << lane for lane in chosen.nonzero().flatten().tolist())

    is_odd = x % 2 == 1
    odd = lanes(is_odd)
    bits = odd.bit_count() + 100 * (odd & -odd).bit_length() + 10000 * (32 - odd.bit_length())
    for own, row in zip(x.tolist(), lib.warp_votes(x).tolist(), strict=True):
        branch = [odd, x[is_odd].sum()] if own % 2 else [lanes(~is_odd), x[~is_odd].max()]
        assert row == [odd, (x < 0).any(), (x < 0).all(), lanes(x == own), *branch, bits]


@pytest.mark.parametrize("d", [16, 72, 1024])
def test_cub_and_cooperative_groups_reduce(lib, d):
    x = torch.randint(-99, 99, (3, d)).float()
    assert_same(lib.library_sums(x), torch.stack([x.sum(1), x[:, 8:16].amax(1)], 1))


def test_atomics(lib):
    x = torch.randint(-50, 50, (200,), dtype=torch.int32)
    integers, total, count = (
        torch.zeros(8, dtype=torch.int32),
        torch.zeros(1),
        torch.zeros(1).half(),
    )
    lib.tally(x, integers, total, count)
    union = parity = 0
    for value in x.tolist():
        union, parity = union | value & 0xF0, parity ^ value
    expected = [x.sum(), -x.sum(), x.min(), x.max(), union, parity, 200 % 7, -200 % 7]
    assert integers.tolist() == expected
    assert (total.item(), count.item()) == (x.sum(), 200)


def test_a_thread_that_spins_on_an_atomic_lets_later_ones_run(lib):
    assert torch.from_dlpack(lib.take_turns(n=70)).tolist() == list(range(69, -1, -1))


def every_value(dtype):
    bits = torch.int16 if dtype.itemsize == 2 else torch.int8
    return torch.arange(256**dtype.itemsize).to(bits).view(dtype)


def around_every_tie(dtype):
    values = every_value(dtype).double()
    values = values[values.isfinite()].unique()
    ties = ((values[1:] + values[:-1]) / 2).float()
    far = torch.tensor([65519.9, 65520, 1e30, 3.4e38, torch.inf, 1e-45, 0, torch.nan])
    near = [ties, ties.nextafter(ties * 2), ties.nextafter(ties * 0), values.float(), far, -far]
    return torch.cat(near)


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats_convert_as_torch_does(lib, name):
    dtype = getattr(torch, name)
    x = around_every_tie(dtype)
    y = every_value(dtype).view(torch.uint8).repeat(5).view(dtype)[: len(x)]
    before = y.float()
    assert_same(lib.convert(x, y), before)
    if dtype.itemsize == 1:  # CUDA's constructors saturate
        x = x.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max)
    assert_same(y.float(), x.to(dtype).float())
    assert_same(y.float().signbit() | x.isnan(), x.signbit() | x.isnan())


def test_directed_rounding_and_saturating_integers(lib):
    x = around_every_tie(torch.float16)
    x = x[~x.isnan()]
    y, whole = lib.round_half(x)
    values = every_value(torch.float16).float()
    values = values[~values.isnan()].unique()
    down = values[torch.searchsorted(values, x, right=True) - 1]
    up = values[torch.searchsorted(values, x)]
    assert_same(y.float(), torch.stack([down, up, torch.where(x < 0, up, down)], 1))
    assert_same(whole, x.double().round().clamp(-(2**31), 2**31 - 1).int())


def test_nan_becomes_the_top_bit_where_either_type_has_64_bits(lib):
    assert lib.to_integers(torch.tensor([2.75])).tolist() == [2] * 7
    expected = [0, 0, -(2**31), 2**31, *[-(2**63)] * 3]
    assert lib.to_integers(torch.tensor([torch.nan])).tolist() == expected


@pytest.mark.parametrize(("a", "b"), [(3, 5), (-4, 1), (2**31 - 1, 2**31 - 3)])
def test_hadd_of_integers_is_their_mean(lib, a, b):
    assert torch.from_dlpack(lib.mean(a, b)).item() == (a + b) // 2


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_pairs_compute_as_torch_does(lib, dtype):
    a, b = (torch.randn(2, 4000) * torch.logspace(-6, 4, 4000)).to(dtype)
    swapped = a.reshape(-1, 2).flip(1).flatten()
    expected = [a + b, a - b, a * b, a / b, a.maximum(b), (a < b).to(dtype), a.abs(), swapped]
    assert_same(lib.pairs(a, b), torch.stack(expected))


def test_a_fused_multiply_add_rounds_once(lib):
    """The product is a tie, which an addend far below a double's precision decides."""
    for tiny, expected in [(2**-100, 129 * 3 + 1), (-(2**-100), 129 * 3 - 1)]:
        assert lib.fused(torch.tensor([129, 3, tiny]).bfloat16()).item() == expected


def test_maths(lib):
    x = torch.rand(100) * 5
    turns = x.double() * torch.pi
    expected = [x.rsqrt(), x.exp(), x.log(), 1 / x, turns.sin().float(), turns.cos().float()]
    expected += [torch.special.ndtr(x), (x - 1).clamp(0, 1)]
    torch.testing.assert_close(lib.maths(x), torch.stack(expected, 1))


def test_a_host_function_launches_with_arguments_evaluated_once(lib):
    x = torch.zeros(100)
    assert lib.launcher(x, 32) == 2
    assert x.tolist() == [1 + 10 * 2 + 100] * 100
    with pytest.raises(RuntimeError, match=r"launcher\(\): .*cudaErrorInvalidConfiguration"):
        lib.launcher(x, 1025)


def test_a_kernel_displaces_its_twin_and_sees_an_architecture(lib):
    assert torch.from_dlpack(lib.twin()).item() == 800


def test_what_a_gpu_leaves_undefined_is_nan_in_every_block(lib):
    assert torch.from_dlpack(lib.undefined()).isnan().all()


def test_dynamic_shared_memory_has_the_limit_of_the_largest_gpu(lib):
    lib.undefined(227 * 1024)
    with pytest.raises(
        RuntimeError, match="232449 bytes of shared memory, and the limit is 232448"
    ):
        lib.undefined(227 * 1024 + 1)


def line_of(text):
    return next(k for k, line in enumerate(SOURCE.read_text().split("\n"), 1) if text in line)


MISTAKES = {
    1: "in block (1, 0, 0), not all threads reach a barrier: thread (0, 0, 0) waits in "
    f"__syncthreads at {SOURCE}:{line_of('which == 1')}, but thread (40, 0, 0) went past it",
    2: f"{line_of('which == 2')}, but thread (40, 0, 0) waits in __syncthreads at "
    f"{SOURCE}:{line_of('which == 2') + 1}",
    3: "thread (32, 0, 0) waits in __syncwarp with mask 0xffffffff at "
    f"{SOURCE}:{line_of('which == 3')}, but thread (40, 0, 0) waits in __syncthreads",
    4: "the mask 0x0000ffff of __syncwarp leaves out lane 16",
    5: f"thread (7, 0, 0) at {SOURCE}:{line_of('which == 5')}: the assertion `threadIdx.x != 7`",
    6: "it called __trap()",
    7: "it wrote 64 bytes into its dynamic shared memory, of which the launch gives 16",
    8: "the width of a shuffle must be a power of two",
    9: "it keeps polling memory that no thread of its block changes",
}


@pytest.mark.parametrize("which", MISTAKES)
def test_a_mistake_is_an_error_and_the_next_launch_runs(lib, which):
    x = torch.zeros(1, dtype=torch.int32)
    with pytest.raises(RuntimeError, match=r"^mistake\(\): .*" + re.escape(MISTAKES[which])):
        lib.mistake(x, which)
    lib.mistake(x, 0)
    assert x.item() == 1


def test_a_fault_behind_a_launcher_names_the_kernel_and_stops_later_launches(lib):
    x = torch.zeros(1, dtype=torch.int32)
    with pytest.raises(RuntimeError, match=r"^launch_mistake\(\): mistake: in block \(1, 0, 0\)"):
        lib.launch_mistake(x, 1)
    assert x.item() == 0


def test_threads_launch_at_once_and_keep_their_faults(lib):
    def work(seed):
        a = torch.full((40, 40), float(seed))
        for _ in range(10):
            assert_same(lib.matmul(a, a), a @ a)
            assert_same(lib.flip(a.cumsum(1)), a.cumsum(1).flip(1))
            if seed % 2:
                with pytest.raises(RuntimeError, match="not all threads"):
                    lib.mistake(torch.zeros(1, dtype=torch.int32), 1)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


def test_a_pickled_library_runs(lib):
    x = torch.randn(2, 5)
    assert_same(pickle.loads(pickle.dumps(lib)).flip(x), x.flip(1))


def test_what_it_cannot_run_is_refused_by_name():
    source = r"""#include <mma.h>
        #include <cooperative_groups.h>
        DLC_EXPORT DLC_GRID(1) DLC_BLOCK(32) __global__ void f(float *x DLC_SHAPE(256), int k) {
            if (k == 0) asm volatile("{ .reg .f32 t;\n"
                                     "ex2.approx.f32 %0, %0; }" : "+f"(*x));
            nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> c;
            if (k == 1) nvcuda::wmma::fill_fragment(c, 0);
            if (k == 2) cooperative_groups::this_grid().sync();
            namespace cg = cooperative_groups;
            if (k == 3) cg::tiled_partition<64>(cg::this_thread_block()).sync();
        }"""
    with pytest.raises(dlcall.CompileError, match=r'^backend="cpu" cannot run ') as raised:
        on_cpu(source)
    for part in ("inline PTX (ex2.approx.f32) at <source>:5", "tensor cores", "across the grid"):
        assert part in str(raised.value)
    assert "a tile of more than 32 threads" in str(raised.value)


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("#include <cuda/pipeline>", "cuda/pipeline"),
        ("int f() { return __vadd4(1, 2); }", "__vadd4"),
    ],
)
def test_what_it_lacks_is_named(code, name):
    with pytest.raises(dlcall.CompileError, match=f'hint: backend="cpu" does not have {name};'):
        on_cpu(code)


def test_clang_builds_c_and_cuda_files_together_with_no_toolkit(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", shutil.which("clang++"))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    (tmp_path / "entry.c").write_text(
        "#include <dlcall.h>\nvoid start(int *x, int n);\n"
        "DLC_EXPORT void entry(int n, int x[n]) { start(x, n); }"
    )
    (tmp_path / "kernel.cu").write_text("""
        __global__ void kernel(int *x) {
            extern __shared__ int values[];
            __shared__ int first;
        #ifdef DLC_BACKEND_CPU
            values[threadIdx.x] = first = __CUDA_ARCH__;
        #else
            asm("trap;");
        #endif
            assert(blockDim.x < 3);
            __syncthreads();
            x[threadIdx.x] = values[1 - threadIdx.x] + first;
        }
        extern "C" void start(int *x, int n) { kernel<<<1, n, 8>>>(x); }""")
    flags = ["-arch=sm_90a", "-std=c++14", "-lineinfo", "-Werror"]
    lib = dlcall.compile(files=sorted(tmp_path.glob("*.c*")), backend="cpu", flags=flags)
    x = torch.zeros(3, dtype=torch.int32)
    lib.entry(x[:2])
    assert x.tolist() == [1800, 1800, 0]
    with pytest.raises(RuntimeError, match=r"entry\(\): kernel: .*blockDim.x < 3"):
        lib.entry(x)
