// cuBLAS multiplies matrices that one nomp kernel fills and another sums, with no copy between them.
// nomp-cc cublas.c -I$CUDA_HOME/include -L$CUDA_HOME/lib64 -lcublas
#include <cublas_v2.h>
#include <nomp.h>
#include <stdio.h>

enum { N = 512 };
static double a[N][N], b[N][N], c[N][N];

int main(void) {
  cublasHandle_t blas;
  if (!nomp_cuda_stream() || cublasCreate(&blas) || cublasSetStream(blas, nomp_cuda_stream())) {
    fprintf(stderr, "this example needs the cuda back end\n");
    return 1;
  }
#pragma nomp update(alloc: a, b, c)
#pragma nomp for name("fill")
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) a[i][j] = i, b[i][j] = j;

  // cuBLAS is column-major, so c = a b is asked for as b a.
  const double one = 1, zero = 0;
  if (cublasDgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, N, N, N, &one, nomp_device_ptr(b), N, nomp_device_ptr(a), N,
                  &zero, nomp_device_ptr(c), N))
    return 1;

  long wrong = 0;
#pragma nomp for name("verify") reduce("wrong", "+")
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) wrong += c[i][j] != (double)N * i * j;
  printf("%ld of %d elements are wrong\n", wrong, N * N);
  cublasDestroy(blas);
  return wrong != 0;
}
