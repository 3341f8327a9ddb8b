// Scratch space in its many spellings gets a copy for each iteration, with or without `private`.
// parallel: listed rows flat fields heap global again vouched section taken zeroed
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 3000 };

static long out[N];
static int shared_bins[5];

static int fullest(int cell) {
  memset(shared_bins, 0, sizeof shared_bins);
  for (int k = 0; k < 9; k++) shared_bins[(cell + k * k) % 5]++;
  return shared_bins[cell % 5];
}

static double *zeros(int count) { return calloc(count, sizeof(double)); }

static void show(void) {
  long sum = 0;
#pragma nomp update(from: out)
  for (int i = 0; i < N; i++) sum += out[i] * (i % 7 + 1);
  printf("%ld\n", sum);
}

int main(int argc, char **argv) {
  int m = 3 + argc, near[16] = {0}, block[m][3], flat[64], sorted[8], t;
  struct { int a; double b; } pairs[4];
  long *heap = malloc(m * sizeof *heap), *part = heap + 0 * argc, *own = calloc(m, sizeof *own);
  if (!own) return 1;
#pragma nomp update(to: out)
#pragma nomp for name("listed")
  for (int i = 0; i < N; i++) {
    int count = 0;
    for (int j = 0; j < 16; j++)
      if ((i + j * j) % 3 == 0) near[count++] = j;
    for (int k = 0; k < count; k++) out[i] += near[k] * k;
  }
  show();
#pragma nomp for name("again")
  for (int i = 0; i < N; i++) {
    for (int k = 0; k < 16; k++) near[k] = k ? near[k - 1] + i : 1;
    out[i] = near[i % 16];
  }
  show();
#pragma nomp for name("rows")
  for (int j = 0; j < 3; j++)
    for (int i = 0; i < N / 3; i++) {
      for (int r = 0; r < m; r++)
        for (int c = 0; c < 3; c++) block[r][c] = r * i + c;
      out[j * (N / 3) + i] = block[i % m][j];
    }
  show();
#pragma nomp for name("flat")
  for (int i = 0; i < N; i++) {
    for (int r = 0; r < m; r++)
      for (int c = 0; c < m; c++) flat[r * m + c] = r * i - c;
    for (int r = 0; r < m; r++)
      for (int c = 0; c < m; c++) out[i] += flat[c * m + r] * r;
  }
  show();
#pragma nomp for name("fields")
  for (int i = 0; i < N; i++) {
    for (int k = 0; k < 4; k++) pairs[k].a = i + k, pairs[k].b = 0.5 * k;
    out[i] = pairs[i % 4].a * pairs[3].b;
  }
  show();
#pragma nomp for name("heap")
  for (int i = 0; i < N; i++) {
    for (size_t k = 0; k < (size_t)m; k++) own[k] = i * k;
    out[i] = own[i % m];
  }
  show();
#pragma nomp for name("global")
  for (int i = 0; i < N; i++) out[i] = fullest(i);
  show();
#pragma nomp for name("vouched") private(sorted, t)
  for (int i = 0; i < N; i++) {
    for (int k = 0; k < 8; k++) sorted[(3 * k + i) % 8] = k;
    if (i % 2) t = i;
    out[i] = sorted[5] + (i % 2 ? t : 0);
  }
  show();
#pragma nomp for name("section") private(part[0, m])
  for (int i = 0; i < N; i++) {
    for (int k = 0; k < m; k++) part[k] = i + k;
    out[i] = part[i % m];
  }
  show();
#pragma nomp for name("taken")
  for (int i = 0; i < N; i++) {
    int count = 1 + i % 6, (*pair)[2] = (int (*)[2])malloc(sizeof(int) * 2 * count);
    if (pair == NULL) abort();
    for (int k = 0; k < count; k++) pair[k][0] = k, pair[k][1] = i;
    if (i % 5 == 0) {
      free(pair);
      continue;
    }
    out[i] = pair[count - 1][0] + pair[0][1];
    free(pair);
  }
  show();
#pragma nomp for name("zeroed")
  for (int i = 0; i < N; i++) {
    double *bins = zeros(100 * m);
    for (int k = 0; k < 9; k++) bins[(i * k) % (100 * m)] += k;
    out[i] = bins[0] + bins[i % 7];
    free(bins);
  }
  show();
  free(own);
  free(heap);
  return 0;
}
