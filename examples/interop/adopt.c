// A nomp kernel works in memory that the program got from cudaMalloc, and fills and reads by itself.
// nomp-cc adopt.c -I$CUDA_HOME/include -L$CUDA_HOME/lib64 -lcudart
#include <cuda_runtime_api.h>
#include <nomp.h>
#include <stdio.h>

enum { N = 1 << 16 };
static int x[N];

int main(void) {
  void *own;
  if (!nomp_cuda_stream() || cudaMalloc(&own, sizeof x)) {
    fprintf(stderr, "this example needs the cuda back end\n");
    return 1;
  }
  for (int i = 0; i < N; i++) x[i] = i;
  if (cudaMemcpy(own, x, sizeof x, cudaMemcpyHostToDevice) || nomp_adopt(x, sizeof x, own)) return 1;

#pragma nomp for name("triple")
  for (int i = 0; i < N; i++) x[i] *= 3;

#pragma nomp update(free: x)
  if (cudaMemcpy(x, own, sizeof x, cudaMemcpyDeviceToHost) || cudaFree(own)) return 1;
  int wrong = 0;
  for (int i = 0; i < N; i++) wrong += x[i] != 3 * i;
  printf("%d of %d elements are wrong\n", wrong, N);
  return wrong != 0;
}
