__kernel void row_norms(int columns, __global const double *a, __global double *out) {
  __local double share[32];
  __global const double *row = a + get_group_id(0) * columns;
  const int lane = get_local_id(0);
  double sum = 0;
  for (int j = lane; j < columns; j += 32) sum += row[j] * row[j];
  share[lane] = sum;
  for (int reach = 16; reach > 0; reach /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < reach) share[lane] += share[lane + reach];
  }
  if (lane == 0) out[get_group_id(0)] = share[0];
}
