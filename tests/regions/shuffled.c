// Kernels and host code take turns on random parts of arrays. The arguments are the seed and the number of turns.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 6000, ROWS = 40, COLUMNS = N / ROWS, ARRAYS = 6 };
static unsigned in_file[N], seen, *array[ARRAYS];
static unsigned long state;

static int below(int limit) { return (state = state * 6364136223846793005u + 1442695040888963407u) / 65536 % limit; }

static void mix(int n, unsigned *to, const unsigned *from) {
  for (int i = 0; i < n; i++) to[i] = to[i] * 3 + from[i] + i;
}
static void stride(int n, unsigned *to, int step) {
  for (int i = 0; i < n; i++) to[i * step] += 7 * i + 1;
}
static void gather(int n, unsigned *to, const unsigned *from, const unsigned *index) {
  for (int i = 0; i < n; i++) to[i] += from[index[i] % 500];
}
static void chain(int n, unsigned *a) {
  for (int i = 1; i < n; i++) a[i] += a[i - 1] * a[i] + 1;
}
static unsigned total(int n, const unsigned *a) {
  unsigned sum = 0;
  for (int i = 0; i < n; i++) sum += a[i] * (i + 1);
  return sum;
}
static void by_rows(int count, unsigned **to, unsigned **from) {
  for (int y = 0; y < count; y++)
    for (int x = 0; x < COLUMNS; x++) to[y][x] = to[y][x] * 5 + from[y][COLUMNS - 1 - x];
}

static void turn(unsigned **own, unsigned **views) {
  const int n = 1 + (below(3) ? below(N / 2) : below(20));
  unsigned *a = array[below(ARRAYS)], *b = array[below(ARRAYS)];
  a += below(N / 2), b += below(N / 2);
  unsigned *c = array[below(ARRAYS)], **row = &own[below(ROWS)];
  const int k = below(ARRAYS - 2), many = below(4) ? 3 : 3000;
  switch (below(18)) {
  case 0: case 1: mix(n, a, b); break;
  case 2: stride(n / 3, a, 1 + k % 3); break;
  case 3: gather(n, a, b, c); break;
  case 4: chain(n, a); break;
  case 5: seen = seen * 31 + total(n, a); break;
  case 6: for (int i = 0; i < many; i++) seen = seen * 31 + c[below(N)]; break;
  case 7: for (int i = 0; i < many; i++) c[below(N)] ^= seen; break;
  case 8: memmove(a, b, n * sizeof *a); break;
  case 9: memset(a, seen, n * sizeof *a); break;
  case 10:
    if (k > 1) seen += total(N, array[k]), free(array[k]), array[k] = calloc(N, sizeof *a);
    break;
  case 11: if (!below(4)) seen += getenv("NO_SUCH_NAME") != NULL; break;
  case 12: by_rows(1 + below(ROWS), own, views); break;
  case 13: by_rows(ROWS, views, own); break;
  case 14: for (int i = 0; i < many; i++) seen += own[below(ROWS)][k]++; break;
  case 15: mix(COLUMNS, *row, b), mix(COLUMNS, a, *row); break;
  case 16: seen += (*row)[k], free(*row), *row = calloc(COLUMNS, sizeof *a); break;
  case 17: views[row - own] = array[k % 2] + COLUMNS * below(ROWS); break;
  }
}

int main(int argc, char **argv) {
  unsigned on_stack[N] = {1}, *own[ROWS], **views = malloc(ROWS * sizeof *views);
  state = argc > 2 ? atoi(argv[1]) : 0;
  for (int k = 0; k < ARRAYS - 2; k++) array[k] = calloc(N, sizeof **array);
  array[ARRAYS - 2] = in_file, array[ARRAYS - 1] = on_stack;
  for (int y = 0; y < ROWS; y++) own[y] = calloc(COLUMNS, sizeof **own), views[y] = array[0] + y * COLUMNS;
  for (int round = argc > 2 ? atoi(argv[2]) / 50 : 1; round > 0; round--) {
    if (round % 4 == 0) {
#pragma nomp update(to: in_file, array[0][0, N])
    }
#pragma nomp region
    for (int t = 0; t < 50; t++) turn(own, views);
    if (round % 4 == 0) {
#pragma nomp update(from: in_file, array[0][0, N]) (free: in_file, array[0][0, N])
    }
    for (int k = 0; k < ARRAYS; k++) seen = seen * 31 + total(N, array[k]);
    for (int y = 0; y < ROWS; y++) seen = seen * 31 + total(COLUMNS, own[y]);
    printf("%u\n", seen);
  }
  return 0;
}
