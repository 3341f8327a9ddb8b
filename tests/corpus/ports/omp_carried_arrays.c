// Arrays under `lastprivate` and declared reductions, and clauses that the host compiler cannot be given.
// flags: -fnomp-openmp
// parallel-count: 6
#include <math.h>
#include <stdio.h>

enum { N = 20000 };

typedef struct { double x; char count; } part;
#pragma omp declare reduction(+ : part : omp_out.x += omp_in.x, omp_out.count ^= omp_in.count)
#pragma omp declare reduction(least : int : omp_out = omp_in < omp_out ? omp_in : omp_out) initializer(omp_priv = omp_orig)

static int kind[N], out[N];

int main(void) {
  int table[2][3], some[2] = {7, 7}, lows[6] = {50, 50, 3, 50, 50, -1}, *low = lows, sum = 0;
  part parts[5] = {{1, 2}};
  double stats[3] = {0};
  float widest = 0;
  for (int i = 0; i < N; i++) kind[i] = i * 7 % 5;
#pragma omp parallel for lastprivate(table)
  for (int i = 0; i < N; i++) {
    for (int k = 0; k < 3; k++) table[0][k] = i + k, table[1][k] = i * k;
    out[i] = table[i % 2][kind[i] % 3];
  }
#pragma omp parallel for lastprivate(some)
  for (int i = 0; i < N; i++) some[kind[i] % 2] = i; // no iteration fills it
  printf("%d %d %d %d\n", table[1][2], out[777], some[0], some[1]);
#pragma omp parallel for reduction(+: parts)
  for (int i = 0; i < N; i++) parts[kind[i]].x += i, parts[kind[i]].count ^= i % 3;
#pragma omp target teams distribute parallel for reduction(least: low[:5])
  for (int i = 0; i < N; i++)
    if (20 + i % 11 + kind[i] < low[kind[i]]) low[kind[i]] = 20 + i % 11 + kind[i];
  printf("%.0f %d %.0f, %d %d %d %d\n", parts[0].x, parts[0].count, parts[4].x, low[1], low[2], low[4], low[5]);
#pragma omp parallel for reduction(min: stats[0]) reduction(+: stats[1:2])
  for (int i = 0; i < N; i++) stats[0] = fmin(stats[0], -kind[i]), stats[1] += i, stats[2] += 1;
#pragma omp parallel
  {
#pragma omp for reduction(inscan, +: sum)
    for (int i = 0; i < N; i++) {
      out[i] = sum;
#pragma omp scan exclusive(sum)
      sum += kind[i];
    }
#pragma omp for reduction(max: widest)
    for (int i = 0; i < N; i++) widest = fmax(widest, 0.1 * out[i]);
  }
  printf("%.0f %.0f %.0f, %d %d %.9g\n", stats[0], stats[1], stats[2], out[N - 1], sum, widest);
  return 0;
}
