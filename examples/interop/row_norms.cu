extern "C" __global__ void row_norms(int columns, const double *__restrict__ a, double *__restrict__ out) {
  const double *row = a + (long)blockIdx.x * columns;
  double sum = 0;
  for (int j = threadIdx.x; j < columns; j += 32) sum += row[j] * row[j];
  for (int reach = 16; reach > 0; reach /= 2) sum += __shfl_down_sync(~0u, sum, reach);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}
