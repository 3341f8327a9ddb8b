/* Threads' own arrays, GCC's atomic functions, and calls through a pointer. */
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 2000, N = 32 };
static int work[N], carried[N], grid[ROWS][N], counts[N], queue[ROWS];
#pragma omp threadprivate(work, carried)

static void smooth(int *row) {
  for (int i = 0; i < N; i++) work[i] = row[i] + i;
  for (int i = 1; i < N; i++) row[i] = work[i] + work[i - 1];
}

static void scratch(void) {
#pragma omp parallel for
  for (int j = 0; j < ROWS; j++) grid[j][j % N] = j, smooth(grid[j]);
#pragma omp parallel
  {
#pragma omp for
    for (int j = 0; j < ROWS; j++) smooth(grid[j]);
  }
}

/* The first thread's copy is read afterwards. */
static int is_read_later(void) {
#pragma omp parallel for schedule(static)
  for (int j = 0; j < ROWS; j++) {
    for (int i = 0; i < N; i++) carried[i] = i;
    grid[j][0] += carried[j % N];
  }
  return carried[7];
}

static int table[N] = {4, 5, 6}, handed[N];
#pragma omp threadprivate(table, handed)

/* Neither is filled by the iteration that reads it. */
static void are_not_scratch(void) {
#pragma omp parallel for
  for (int j = 0; j < ROWS; j++) grid[j][1] += table[j % N];
#pragma omp parallel for schedule(static)
  for (int j = 0; j < ROWS; j++) {
    for (int i = 0; i < N; i++) handed[i] = i;
    grid[j][2] += handed[j % N];
  }
#pragma omp parallel for schedule(static)
  for (int j = 0; j < ROWS; j++) handed[0] = j, grid[j][4] += handed[0] + handed[5];
}

static int twice(int x) { return 2 * x; }
static int squared(int x) { return x * x; }
static int nested(int x) { return x < 9 ? x : nested(x / 2); }

static long integral(int (*f)(int)) {
  long sum = 0;
#pragma omp parallel for reduction(+ : sum)
  for (int j = 0; j < ROWS; j++) {
    enum { ONCE = 1 }; /* which the host's estimate of the work cannot name */
    for (int k = 0; k < ONCE; k++) sum += f(j);
  }
  return sum;
}

static void own_bins(void) {
#pragma omp parallel
  {
    int *own = calloc(N, sizeof *own);
#pragma omp for
    for (int j = 0; j < ROWS; j++) own[grid[j][3] % N]++;
#pragma omp critical
    for (int i = 0; i < N; i++) counts[i] += own[i];
    free(own);
  }
}

static long built_ins(void) {
  int length = 0, wraps = 2147483600;
  long left = 1L << 40, seen = 0, total = 0;
  unsigned bits = 0;
#pragma omp parallel for reduction(+ : seen)
  for (int j = 0; j < ROWS; j++) {
    if (j % 3 == 0) queue[__sync_fetch_and_add(&length, 1)] = j;
    __atomic_fetch_add(counts + j % 5, 2, __ATOMIC_RELAXED);
    if (j % 7 == 0) __sync_fetch_and_or(&bits, 1u << j % 20);
    seen += ({ __atomic_sub_fetch(&left, 1, __ATOMIC_SEQ_CST); }) % 4096;
    seen += __sync_add_and_fetch(&wraps, 1) < 0;
  }
  for (int k = 0; k < length; k++) total += queue[k];
  return total + length + left + seen + bits;
}

int main(void) {
  scratch();
  printf("%d\n", is_read_later());
  are_not_scratch();
  printf("%ld %ld %ld %d %d %d\n", integral(twice), integral(squared), integral(nested), grid[1][1], grid[7][2], grid[9][4]);
  own_bins();
  printf("%ld\n", built_ins());
  for (int i = 0; i < N; i++) printf("%d %d\n", counts[i], grid[ROWS - i - 1][i]);
}
