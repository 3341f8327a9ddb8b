// Hand-written CUDA, cuBLAS and cuSPARSE for the same work, data and output as the examples.
// Usage: peers grid|linalg|contractions|sparse|overheads|copy [that program's arguments]
#include <cublas_v2.h>
#include <cusparse.h>
#include <string.h>

#include "peers.h"
#include "../examples/sparse_matrix.h"

constexpr cudaDataType data_type = is_double ? CUDA_R_64F : CUDA_R_32F;
constexpr cublasComputeType_t compute_type = is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
constexpr int BLOCK = 256, DOT_BLOCKS = 1056, CALLS = 2000;

__global__ void triad(int n, real *a, const real *b, const real *c, real scale) {
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  if (i < n) a[i] = b[i] + scale * c[i];
}

__global__ void touch(int n, real *a) {
  if (threadIdx.x < n) a[threadIdx.x] += 1;
}

__device__ double block_sum(double value) {
  __shared__ double warps[BLOCK / 32];
  for (int reach = 16; reach; reach /= 2) value += __shfl_down_sync(~0u, value, reach);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  value = threadIdx.x < BLOCK / 32 ? warps[threadIdx.x] : 0;
  for (int reach = BLOCK / 64; reach; reach /= 2) value += __shfl_down_sync(~0u, value, reach);
  return value;
}

__device__ double partials[DOT_BLOCKS];
__device__ unsigned finished;

// One pass: the last block to finish writes the total to pinned host memory.
__global__ void dot(int n, const real *__restrict__ a, const real *__restrict__ b, double *total) {
  __shared__ bool is_last;
  double sum = 0;
#pragma unroll 4
  for (int i = blockIdx.x * BLOCK + threadIdx.x; i < n; i += gridDim.x * BLOCK) sum += a[i] * b[i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) {
    partials[blockIdx.x] = sum;
    __threadfence();
    is_last = atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (!is_last) return;
  sum = 0;
  for (int k = threadIdx.x; k < gridDim.x; k += BLOCK) sum += ((volatile double *)partials)[k];
  sum = block_sum(sum);
  if (threadIdx.x == 0) *total = sum;
}

static double host_dot(int n, const real *a, const real *b) {
  static double *total;
  if (!total) CHECK(cudaMallocHost(&total, sizeof *total));
  dot<<<min(DOT_BLOCKS, (n + BLOCK - 1) / BLOCK), BLOCK>>>(n, a, b, total);
  CHECK(cudaDeviceSynchronize());
  return *total;
}

static void grid(int n) {
  Array a(n), b(n), c(n);
  double product = 0;
  ON_DEVICE("triad", (triad<<<(n + BLOCK - 1) / BLOCK, BLOCK>>>(n, a, b, c, 3)));
  TIMED("dot", product = host_dot(n, a, b));
  a.print("triad");
  printf("dot %.9e\n", product);
}

static cublasStatus_t gemv(cublasHandle_t blas, cublasOperation_t op, int n, float *a, float *x, float *y) {
  const float one = 1, zero = 0;
  return cublasSgemv(blas, op, n, n, &one, a, n, x, 1, &zero, y, 1);
}

static cublasStatus_t gemv(cublasHandle_t blas, cublasOperation_t op, int n, double *a, double *x, double *y) {
  const double one = 1, zero = 0;
  return cublasDgemv(blas, op, n, n, &one, a, n, x, 1, &zero, y, 1);
}

static cublasStatus_t syrk(cublasHandle_t blas, int n, float *a, float *c) {
  const float one = 1, zero = 0;
  return cublasSsyrk(blas, CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_T, n, n, &one, a, n, &zero, c, n);
}

static cublasStatus_t syrk(cublasHandle_t blas, int n, double *a, double *c) {
  const double one = 1, zero = 0;
  return cublasDsyrk(blas, CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_T, n, n, &one, a, n, &zero, c, n);
}

// cuBLAS is column-major, so each row-major product swaps its operands.
static cublasStatus_t gemm(cublasHandle_t blas, int n, real *a, real *b, real *c) {
  return cublasGemmEx(blas, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, b, data_type, n, a, data_type, n, &zero, c,
                      data_type, n, compute_type, CUBLAS_GEMM_DEFAULT);
}

static void contraction(const char *name, int n) {
  cublasHandle_t blas;
  CHECK(cublasCreate(&blas));
  Array a(n * n), b(n * n), c(n * n);
  ON_DEVICE(name, CHECK(strcmp(name, "triangle") ? gemm(blas, n, a, b, c) : syrk(blas, n, a, c)));
  c.print(name);
}

static void linalg(int n, int m, int count, int small) {
  cublasHandle_t blas;
  CHECK(cublasCreate(&blas));
  const cublasOperation_t N = CUBLAS_OP_N, T = CUBLAS_OP_T;
  Array a(n * n), b(n * n), c(n * n);
  ON_DEVICE("gemm", CHECK(gemm(blas, n, a, b, c)));
  c.print("gemm");
  Array matrix(m * m), x(m), y(m), unused(m * m);
  ON_DEVICE("gemv", CHECK(gemv(blas, T, m, matrix, x, y)));
  y.print("gemv");
  ON_DEVICE("gemv_transposed", CHECK(gemv(blas, N, m, matrix, x, y)));
  y.print("gemv_transposed");
  const int area = small * small;
  Array p(count * area), q(count * area), r(count * area);
  ON_DEVICE("batched", CHECK(cublasGemmStridedBatchedEx(blas, N, N, small, small, small, &one, q, data_type, small,
                                                        area, p, data_type, small, area, &zero, r, data_type, small,
                                                        area, count, compute_type, CUBLAS_GEMM_DEFAULT)));
  r.print("batched");
}

static void sparse(int rows, int skewed) {
  int *first, *column;
  const int entries = banded_pattern(rows, skewed, &first, &column);
  Array value(entries), x(rows), y(rows);
  cusparseHandle_t handle;
  cusparseSpMatDescr_t matrix;
  cusparseDnVecDescr_t in, out;
  size_t bytes;
  void *workspace;
  CHECK(cusparseCreate(&handle));
  CHECK(cusparseCreateCsr(&matrix, rows, rows, entries, copied(first, rows + 1), copied(column, entries), value,
                          CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, data_type));
  CHECK(cusparseCreateDnVec(&in, rows, x, data_type));
  CHECK(cusparseCreateDnVec(&out, rows, y, data_type));
#define PRODUCT handle, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, matrix, in, &zero, out, data_type, CUSPARSE_SPMV_ALG_DEFAULT
  CHECK(cusparseSpMV_bufferSize(PRODUCT, &bytes));
  CHECK(cudaMalloc(&workspace, bytes));
  CHECK(cusparseSpMV_preprocess(PRODUCT, workspace));
  ON_DEVICE("product", CHECK(cusparseSpMV(PRODUCT, workspace)));
  y.print("product");
}

static void overheads(size_t n) {
  Array small(4096), large(n);
  double sum = 0;
  TIMED("reduction", for (int call = 0; call < CALLS; call++) sum = host_dot(4096, small, small));
  ON_DEVICE("launch", for (int call = 0; call < CALLS; call++) (touch<<<1, 32>>>(32, small)));
  ON_DEVICE("to_device", CHECK(cudaMemcpy(large, large.host, n * sizeof(real), cudaMemcpyHostToDevice)));
  ON_DEVICE("to_host", CHECK(cudaMemcpy(large.host, large, n * sizeof(real), cudaMemcpyDeviceToHost)));
  printf("reduction %.9e\n", sum);
  small.print("launch");
  large.print("transfer");
}

static void copy(size_t n) {
  Array from(n), to(n);
  ON_DEVICE("copy", CHECK(cudaMemcpy(to, from, n * sizeof(real), cudaMemcpyDeviceToDevice)));
  to.print("copy");
}

int main(int argc, char **argv) {
  auto size = [&](int position) { return argument(argc, argv, position + 1, 0); };
  const char *name = argc > 1 ? argv[1] : "";
  if (!strcmp(name, "grid")) grid(size(1));
  else if (!strcmp(name, "linalg")) linalg(size(1), size(2), size(3), size(4));
  else if (!strcmp(name, "contractions")) contraction(argv[2], size(2));
  else if (!strcmp(name, "sparse")) sparse(size(1), size(2));
  else if (!strcmp(name, "overheads")) overheads(size(1));
  else if (!strcmp(name, "copy")) copy(size(1));
  else return 2;
}
