/* Clauses on loops. */
#include "expect.h"

#define N 4096

static int out[N], bin[N];

static void last_values(void) {
  int i, j, found = -1, pair[2] = {0};
  struct {
    int a, b[2];
  } record = {0, {0}};
#pragma omp target teams distribute parallel for collapse(2) lastprivate(i, j)
  for (i = 0; i < 64; i += 2)
    for (j = 63; j >= 0; j--) out[i * 64 + j] = j;
  EXPECT(i * 10 + j, 639);
#pragma omp target parallel for lastprivate(conditional: found)
  for (i = 0; i < N; i++)
    if (i % 1000 == 7) found = i;
  EXPECT(found, 4007);
#pragma omp parallel for lastprivate(pair, record)
  for (i = 0; i < N; i++) {
    pair[i % 2] = record.b[i % 2] = record.a = i;
    pair[1 - i % 2] = record.b[1 - i % 2] = 1;
    out[i] = pair[0] + pair[1] + record.b[0] + record.b[1];
  }
  EXPECT(pair[1] + record.a, 2 * (N - 1));
  for (i = 0; i < N; i++) EXPECT(out[i], 2 * i + 2);
}

static void stepped(int step) {
  int k = 5, *p = out;
#pragma omp parallel for linear(k: step) linear(p)
  for (int i = 0; i < N; i++) {
    *p++ = k;
    k += step;
  }
  EXPECT(out[N - 1] + step, k);
  EXPECT(k + (p - out), 5 + 4 * N);
}

static void unstepped(void) {
  int k = 1;
#pragma omp target simd linear(k: 2)
  for (int i = 0; i < N; i++) out[i] = k;
  EXPECT(out[10], 21);
}

static void chained(int is_parallel, int threads) {
  out[0] = 0;
#pragma omp target parallel for if(parallel: is_parallel) num_threads(threads)
  for (int i = 1; i < N; i++) out[i] = out[bin[i]] + 1;
  EXPECT(out[N - 1], N - 1);
}

static void chained_inside(int is_parallel) {
  out[0] = 1;
#pragma omp target
#pragma omp simd if(is_parallel)
  for (int i = 1; i < N; i++) out[i] = out[bin[i]] + 1;
  EXPECT(out[N - 1], N);
}

int main(void) {
  for (int i = 1; i < N; i++) bin[i] = i - 1;
  last_values(), stepped(3), unstepped();
  chained(0, 4), chained(1, 1), chained_inside(0);
  return failures;
}
