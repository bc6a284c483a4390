/* What backend="cpu" must run as a GPU does. nvcc builds this file too. */
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cub/cub.cuh>
#include <cuda/std/functional>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>
#include <dlcall.h>

#define EACH(n) DLC_GRID((n + 63) / 64) DLC_BLOCK(64) __global__
#define ONE_BLOCK(threads) DLC_GRID(1) DLC_BLOCK(threads) __global__

static constexpr unsigned ALL = 0xffffffff;

static __device__ __noinline__ int global_index() {
    return (int)(blockIdx.x * blockDim.x + threadIdx.x);
}

/* ---- Indices and shared memory ---- */

DLC_EXPORT DLC_GRID(2, 3, 4) DLC_BLOCK(5, 3, 3) __global__
    void indices(DLC_OUT int *y DLC_SHAPE(4, 3, 2, 3, 3, 5, 7)) {
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned rank = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    unsigned leader = __shfl_sync(ALL, rank, 0);
    unsigned own[] = {blockIdx.z,  blockIdx.y,  blockIdx.x, threadIdx.z,
                      threadIdx.y, threadIdx.x, leader};
    for (int i = 0; i < 7; i++) y[(block * 45 + rank) * 7 + i] = (int)own[i];
}

DLC_EXPORT DLC_GRID((n + 7) / 8, (m + 7) / 8) DLC_BLOCK(8, 8) __global__
    void matmul(const float *__restrict__ a DLC_SHAPE(m, k), const float *b DLC_SHAPE(k, n),
                DLC_OUT float *c DLC_SHAPE(m, n), int m, int n, int k) {
    __shared__ alignas(16) float left[8][8], right[8][8];
    int x = (int)threadIdx.x, y = (int)threadIdx.y;
    int row = (int)blockIdx.y * 8 + y, column = (int)blockIdx.x * 8 + x;
    float sum = 0;
    for (int start = 0; start < k; start += 8) {
        left[y][x] = row < m && start + x < k ? __ldg(&a[row * k + start + x]) : 0;
        right[y][x] = column < n && start + y < k ? b[(start + y) * n + column] : 0;
        __syncthreads();
#pragma unroll
        for (int i = 0; i < 8; i++) sum += left[y][i] * right[i][x];
        __syncthreads();
    }
    if (row < m && column < n) c[row * n + column] = sum;
}

extern __shared__ unsigned char shared_bytes[];

/* Two names for the dynamic shared memory, and threads that leave before the barrier. */
template <class T DLC_ONE_OF(float, double)>
DLC_EXPORT DLC_GRID(rows) DLC_BLOCK(128) DLC_SHARED(d * sizeof(T)) DLC_REQUIRE(d <= 128) __global__
    void flip(const T *x DLC_SHAPE(rows, d), DLC_OUT T *y DLC_SHAPE(rows, d), int d) {
    extern __shared__ __align__(16) int words[];
    if ((int)threadIdx.x >= d) return;
    ((T *)words)[threadIdx.x] = x[blockIdx.x * d + threadIdx.x];
    __syncthreads();
    y[blockIdx.x * d + threadIdx.x] = ((T *)shared_bytes)[d - 1 - threadIdx.x];
}

DLC_EXPORT ONE_BLOCK(n) void block_votes(const bool *x DLC_SHAPE(n),
                                         DLC_OUT int *y DLC_SHAPE(n, 3)) {
    y[3 * threadIdx.x] = __syncthreads_count(x[threadIdx.x]);
    y[3 * threadIdx.x + 1] = __syncthreads_or(x[threadIdx.x]) != 0;
    y[3 * threadIdx.x + 2] = __syncthreads_and(x[threadIdx.x]) != 0;
}

/* ---- Warps ---- */

DLC_EXPORT ONE_BLOCK(64) void shuffles(const double *x DLC_SHAPE(64),
                                       DLC_OUT double *y DLC_SHAPE(4, 64), int by, int width) {
    double own = x[threadIdx.x];
    y[threadIdx.x] = __shfl_sync(ALL, own, by, width);
    y[64 + threadIdx.x] = __shfl_up_sync(ALL, own, by, width);
    y[128 + threadIdx.x] = __shfl_down_sync(ALL, own, by, width);
    y[192 + threadIdx.x] = __shfl_xor_sync(ALL, own, by, width);
}

DLC_EXPORT ONE_BLOCK(32) void warp_votes(const int *x DLC_SHAPE(32),
                                         DLC_OUT int64_t *y DLC_SHAPE(32, 7)) {
    int own = x[threadIdx.x];
    int64_t *row = y + 7 * threadIdx.x;
    unsigned odd = __ballot_sync(ALL, own & 1);
    row[0] = odd;
    row[1] = __any_sync(ALL, own < 0) != 0;
    row[2] = __all_sync(ALL, own < 0) != 0;
    row[3] = __match_any_sync(ALL, own);
    if (own & 1) {
        row[4] = __activemask();
        row[5] = __reduce_add_sync(odd, own);
    } else {
        row[4] = __activemask();
        row[5] = __reduce_max_sync(~odd, own);
    }
    __syncwarp();
    row[6] = __popc(odd) + 100 * __ffs((int)odd) + 10000 * __clz((int)odd);
}

DLC_EXPORT DLC_GRID(rows) DLC_BLOCK(d)
    DLC_REQUIRE(d >= 16 && d % 8 == 0 && rows < 1 << 20) __global__
    void library_sums(const float *x DLC_SHAPE(rows, d), DLC_OUT float *y DLC_SHAPE(rows, 2)) {
    namespace cg = cooperative_groups;
    __shared__ typename cub::BlockReduce<float, 1024>::TempStorage storage;
    float own = x[global_index()];
    float sum =
        cub::BlockReduce<float, 1024>(storage).Reduce(own, cuda::std::plus<>(), (int)blockDim.x);
    cg::thread_block_tile<8> tile = cg::tiled_partition<8>(cg::this_thread_block());
    float most = cg::reduce(tile, own, cg::greater<float>());
    if (threadIdx.x == 0) y[2 * blockIdx.x] = sum;
    if (tile.meta_group_rank() == 1 && tile.thread_rank() == 3) y[2 * blockIdx.x + 1] = most;
}

/* ---- Atomics ---- */

DLC_EXPORT EACH(n) void tally(const int *x DLC_SHAPE(n), int *integers DLC_SHAPE(8),
                              float *sum DLC_SHAPE(1), __half *count DLC_SHAPE(1), int n) {
    if (global_index() >= n) return;
    int own = x[global_index()];
    atomicAdd(&integers[0], own);
    atomicSub(&integers[1], own);
    atomicMin(&integers[2], own);
    atomicMax(&integers[3], own);
    atomicOr(&integers[4], own & 0xf0);
    atomicXor(&integers[5], own);
    atomicInc((unsigned *)&integers[6], 6);
    atomicDec((unsigned *)&integers[7], 6);
    atomicAdd(sum, (float)own);
    atomicAdd(count, __float2half(1));
}

/* Each thread waits for the one after it. */
DLC_EXPORT ONE_BLOCK(n) void take_turns(DLC_OUT int *order DLC_SHAPE(n), int n) {
    __shared__ int turn;
    if (threadIdx.x == 0) turn = 0;
    __syncthreads();
    int mine = n - 1 - (int)threadIdx.x;
    while (atomicCAS(&turn, mine, -1) != mine) {
    }
    order[mine] = (int)threadIdx.x;
    atomicExch(&turn, mine + 1);
}

/* ---- Numbers ---- */

template <class T DLC_ONE_OF(__half, __nv_bfloat16, __nv_fp8_e4m3, __nv_fp8_e5m2)>
DLC_EXPORT EACH(n) void convert(const float *x DLC_SHAPE(n), T *y DLC_SHAPE(n),
                                DLC_OUT float *before DLC_SHAPE(n), int n) {
    int i = global_index();
    if (i >= n) return;
    before[i] = (float)y[i];
    y[i] = T(x[i]);
}

DLC_EXPORT EACH(n) void round_half(const float *x DLC_SHAPE(n), DLC_OUT __half *y DLC_SHAPE(n, 3),
                                   DLC_OUT int *whole DLC_SHAPE(n), int n) {
    int64_t i = global_index();
    if (i >= n) return;
    y[3 * i] = __float2half_rd(x[i]);
    y[3 * i + 1] = __float2half_ru(x[i]);
    y[3 * i + 2] = __float2half_rz(x[i]);
    whole[i] = __float2int_rn(x[i]);
}

DLC_EXPORT ONE_BLOCK(1) void to_integers(const float *x DLC_SHAPE(1),
                                         DLC_OUT int64_t *y DLC_SHAPE(7)) {
    y[0] = __float2int_rz(*x);
    y[1] = __half2int_rz(__float2half(*x));
    y[2] = __double2int_rz(*x);
    y[3] = __double2uint_rz(*x);
    y[4] = __float2ll_rz(*x);
    y[5] = __half2ll_rz(__float2half(*x));
    y[6] = (int64_t)__bfloat162ull_rz(__float2bfloat16(*x));
}

DLC_EXPORT ONE_BLOCK(1) void mean(int a, int b, DLC_OUT int *y DLC_SHAPE(1)) { *y = __hadd(a, b); }

template <class T DLC_ONE_OF(half2, nv_bfloat162)>
DLC_EXPORT EACH(n) void pairs(const T *a DLC_SHAPE(n), const T *b DLC_SHAPE(n),
                              DLC_OUT T *y DLC_SHAPE(8, n), int n) {
    int i = global_index();
    if (i >= n) return;
    T results[] = {a[i] + b[i],    __hsub2(a[i], b[i]),    a[i] * b[i],
                   a[i] / b[i],    __hmax2(a[i], b[i]),    __hlt2(a[i], b[i]),
                   __habs2(-a[i]), __lowhigh2highlow(a[i])};
    for (int k = 0; k < 8; k++) y[k * n + i] = results[k];
}

DLC_EXPORT ONE_BLOCK(1) void fused(const nv_bfloat16 *x DLC_SHAPE(3),
                                   DLC_OUT nv_bfloat16 *y DLC_SHAPE(1)) {
    *y = __hfma(x[0], x[1], x[2]);
}

DLC_EXPORT EACH(n) void maths(const float *x DLC_SHAPE(n), DLC_OUT float4 *y DLC_SHAPE(n, 2),
                              int n) {
    int i = global_index();
    if (i >= n) return;
    y[2 * i] = make_float4(rsqrtf(x[i]), __expf(x[i]), __logf(x[i]), __fdividef(1, x[i]));
    y[2 * i + 1] = make_float4(sinpif(x[i]), cospif(x[i]), normcdff(x[i]), __saturatef(x[i] - 1));
}

/* ---- Host code ---- */

namespace steps {
template <class T, int times> __global__ void add(T *x, const T *extra, T amount, int n) {
    if (global_index() < n) x[global_index()] += times * amount + (extra ? *extra : 0);
}
} // namespace steps

DLC_EXPORT DLC_CUDA int launcher(float *x DLC_SHAPE(n), int n, int threads, cudaStream_t stream) {
    int launches = 0;
    float *extra = nullptr, hundred = 100;
    cudaMalloc(&extra, sizeof hundred);
    cudaMemcpyAsync(extra, &hundred, sizeof hundred, cudaMemcpyHostToDevice, stream);
    [[maybe_unused]] auto chosen = &steps::add<float, 10>;
    dim3 grid((n + threads - 1) / threads);
    if (n > 0) ::steps::add<float, (3 > 2)><<<grid, threads, 0, stream>>>(x, NULL, ++launches, n);
#ifndef __clang_analyzer__ /* nvcc allows these spaces, and clang's own CUDA does not */
    /* clang-format off */
    if (n > 0) (*chosen) << < grid, n >> 30 ? 1 : threads, 0, stream >> > (x, extra, ++launches, n);
    /* clang-format on */
#endif
    cudaFree(extra);
    return launches;
}

DLC_EXPORT_AS(twin) ONE_BLOCK(1) void twin_kernel(DLC_OUT int *y DLC_SHAPE(1)) {
#ifdef __CUDA_ARCH__
    *y = __CUDA_ARCH__;
#endif
}
DLC_EXPORT_AS(twin) void twin_on_host(DLC_OUT int *y DLC_SHAPE(1)) { *y = -1; }

/* Nothing that is exported reaches it. */
__global__ void with_ptx(unsigned *lane) { asm volatile("mov.u32 %0, %%laneid;" : "=r"(*lane)); }

/* ---- Mistakes ---- */

static __device__ void leave_early(int *x) {
    if (threadIdx.x >= 40) return;
    __syncthreads();
    *x = 1;
}

DLC_EXPORT DLC_GRID(3) DLC_BLOCK(64) DLC_SHARED(16) __global__
    void mistake(int *x DLC_SHAPE(1), int which) {
    if (blockIdx.x != 1) return;
    if (which == 0) leave_early(x);
    if (which == 1 && threadIdx.x < 40) __syncthreads();
    if (which == 2 && threadIdx.x < 40) __syncthreads();
    if (which == 2 && threadIdx.x >= 40) __syncthreads();
    if (which == 3 && threadIdx.x < 40) __syncwarp();
    if (which == 3) __syncthreads();
    if (which == 4) __syncwarp(0xffff);
    if (which == 5) assert(threadIdx.x != 7);
    if (which == 6) __trap();
    if (which == 7) shared_bytes[threadIdx.x] = 0;
    if (which == 8) *x = __shfl_down_sync(ALL, 1, 1, 12);
    while (which == 9 && atomicAdd(x, 0) == 0) {
    }
}

DLC_EXPORT DLC_CUDA void launch_mistake(int *x DLC_SHAPE(1), int which, cudaStream_t stream) {
    mistake<<<3, 64, 16, stream>>>(x, which);
    mistake<<<3, 64, 16, stream>>>(x, 0);
}

DLC_EXPORT DLC_GRID(2) DLC_BLOCK(1) DLC_SHARED(bytes) __global__
    void undefined(DLC_OUT float *y DLC_SHAPE(2, 3), int bytes DLC_DEFAULT(4)) {
    static __shared__ float fixed;
    y[3 * blockIdx.x] = fixed;
    y[3 * blockIdx.x + 1] = *(float *)shared_bytes;
    y[3 * blockIdx.x + 2] = __shfl_down_sync(ALL, 1.0F, 1);
    fixed = *(float *)shared_bytes = 1;
}
