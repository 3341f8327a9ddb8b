// Loaded pointers in each spelling, with no data clause.
#include "matrices.h"

static void product(double **a, double **b, double **c) {
#pragma omp parallel for
  for (int i = 0; i < COLUMNS; i++) {
    double *out = c[i];
    for (int j = 0; j < COLUMNS; j++) {
      out[j] = i > 0 && a[i - 1][j] > 2 ? a[i - 1][0] : 0;
      for (int k = 0; k < COLUMNS; k++) out[j] += a[i][k] * b[k][j];
    }
  }
}

static void cube(float ***u, int n) {
#pragma omp target teams distribute parallel for collapse(2)
  for (int k = 1; k < n; k++)
    for (int j = 0; j < n; j++)
      for (float *p = u[k][j]; p < u[k][j] + n; p++) *p += u[0][j][p - u[k][j]] + k;
}

struct node {
  struct node *next;
  int weight;
};

static void lists(struct node **heads, int n, int *totals) {
#pragma acc parallel loop
  for (int k = 0; k < n; k++) {
    totals[k] = 0;
    for (struct node *p = heads[k]; p; p = p->next) totals[k] += p->weight++;
  }
}

static void search(const struct node *first, int n, int *places) {
#pragma acc parallel loop
  for (int k = 0; k < n; k++) {
    places[k] = 0;
    for (const struct node *p = first; p && p->weight > 7 * k; p = p->next) places[k]++;
  }
}

struct particle {
  float at[3];
  char kind;
};

struct cell {
  int count;
  struct particle *particles;
  struct {
    void *data;
    int size;
  } extras[2];
  float total;
};

static void cells(struct cell *all, int n) {
#pragma acc kernels
  for (int k = 0; k < n; k++) {
    all[k].total = 0;
    for (int i = 0; i < all[k].count; i++) {
      struct particle *p = &all[k].particles[i];
      p->at[i % 3] += ((short *)all[k].extras[i % 2].data)[1] + p->kind;
      all[k].total += p->at[0];
    }
  }
}

static void words(const char **texts, int n, int *lengths) {
#pragma omp parallel for
  for (int k = 0; k < n; k++) {
    int length = 0;
    while (texts[k] && texts[k][length]) length++;
    lengths[k] = length;
  }
}

static void counts(double **a, int **bins, double **copy) {
#pragma omp parallel for
  for (int r = 0; r < ROWS; r++) {
    memcpy(copy[r], a[ROWS - 1 - r], COLUMNS * sizeof **a);
    for (int c = 0; c < COLUMNS; c++) {
#pragma omp atomic
      bins[c % 2][(int)a[r][c] % 4]++;
    }
  }
}

// The rows are as far apart as their own lengths, which the subscripts alone do not show.
static void triangle(int **t, int n) {
#pragma acc kernels
  for (int r = 0; r < n; r++)
    for (int c = 0; c <= r; c++) t[r][c] += r * c;
}

static void shared(int **t, int n) {
#pragma acc kernels
  for (int r = 0; r < n; r++) t[r][0] = t[r][0] * 2 + t[r][1];
}

int main(void) {
  double **a = matrix(0), **b = matrix(COLUMNS), **c = matrix(0);
  b[3][4] = 20;
  product(a, b, c), show("product", c);
  double *first = c[0];
  c[0] = c[5], c[5] = first;
  product(b, a, c), show("swapped", c);

  enum { N = 6 };
  float ***u = malloc(N * sizeof *u);
  for (int k = 0; k < N; k++) {
    u[k] = malloc(N * sizeof **u);
    for (int j = 0; j < N; j++) u[k][j] = calloc(N, sizeof ***u), u[k][j][j] = j;
  }
  cube(u, N);
  printf("cube %.0f %.0f\n", u[5][4][4], u[2][3][1]);

  struct node *heads[N] = {0}, *pool = calloc(20, sizeof *pool);
  int numbers[N];
  for (int k = 0; k < 40; k++) {
    struct node *made = k % 2 ? &pool[k / 2] : malloc(sizeof *made);
    *made = (struct node){heads[k % 5], k};
    heads[k % 5] = made;
  }
  lists(heads, N, numbers), lists(heads, N, numbers);
  printf("lists %d %d %d\n", numbers[0], numbers[4], numbers[5]);
  search(heads[2], N, numbers);
  printf("search %d %d %d\n", numbers[0], numbers[3], numbers[5]);

  static short even[] = {1, 2}, odd[] = {3, 4};
  struct cell *all = malloc(N * sizeof *all);
  for (int k = 0; k < N; k++)
    all[k] = (struct cell){3 * k, k ? calloc(3 * k, sizeof(struct particle)) : 0, {{even, 2}, {odd, 2}}, 0};
  cells(all, N);
  printf("cells %.0f %.0f\n", all[5].total, all[4].particles[10].at[1]);

  const char *texts[N] = {"one", 0, "three", "", "a longer one", "six"};
  words(texts, N, numbers);
  printf("words %d %d %d\n", numbers[0], numbers[1], numbers[4]);

  int low[4] = {0}, high[4] = {0}, *bins[] = {low, high};
  counts(a, bins, c), show("copied", c);
  printf("counts %d %d\n", low[1], high[3]);

  int *t[ROWS];
  for (int r = 0; r < ROWS; r++) t[r] = calloc(r + 2, sizeof **t);
  triangle(t, ROWS);
  t[40] = t[9], t[30] = t[9] + 1;
  shared(t, ROWS);
  printf("triangle %d %d %d\n", t[ROWS - 1][7], t[9][0], t[9][1]);
  return 0;
}
