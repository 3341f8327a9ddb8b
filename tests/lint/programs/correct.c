// Programs whose transfers are right, however they look. None may draw a finding.
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct { int n; double *x, *y; } Field;
typedef struct { int id; double x; } Particle;
void elsewhere(double *);
int ask(void);
static double table[64], *shared;

static void scale(int n, double *out, const double *in) {
#pragma nomp for
  for (int i = 0; i < n; i++) out[i] = 2 * in[i];
}
static double total(int n, const double *a) {
  double s = 0;
  for (int i = 0; i < n; i++) s += a[i];
  return s;
}
static double *filled(int n) {
  double *a = malloc(n * sizeof *a);
  if (!a) exit(1);
  for (int i = 0; i < n; i++) a[i] = i;
  return a;
}
static void upload(int n, double *a) {
#pragma nomp update(to: a[0, n])
}
static void download(int n, double *a) {
#pragma nomp update(from: a[0, n])
}
static void swap(double **a, double **b) { double *t = *a; *a = *b; *b = t; }

static void same_condition_twice(int n, int device) {
  double *a = filled(n);
  if (device) upload(n, a);
  if (device) scale(n, a, a);
  if (!device) printf("%f", total(n, a));
  if (device) download(n, a);
  printf("%f", total(n, a));
}
static void dirty_flag(int n, int steps) {
  double *a = filled(n), *b = filled(n);
  int dirty = 1;
  upload(n, b);
  for (int s = 0; s < steps; s++) {
    if (dirty) { upload(n, a); dirty = 0; }
    scale(n, b, a);
    if (ask()) { a[0] = s; dirty = 1; }
  }
}
static void first_and_last_iteration(int n, int steps) {
  double *a = filled(n);
  int first = 1;
  for (int s = 0; s < steps; s++) {
    if (s == 0) { printf("%f", a[0]); upload(n, a); }
    if (first) { printf("%f", a[1]); first = 0; }
    scale(n, a, a);
    if (s == steps - 1) { download(n, a); a[0] = 0; }
  }
  printf("%f", total(n, a));
}
static void swapped(int n, int steps) {
  double *a = filled(n), *b = malloc(n * sizeof *b), *u = a, *v = b;
  upload(n, a);
#pragma nomp update(alloc: b[0, n])
  for (int s = 0; s < steps; s++) {
    scale(n, v, u);
    swap(&u, &v);
    if (ask()) break;
  }
  download(n, u);
  printf("%f", total(n, u));
#pragma nomp update(free: a, b)
}
static void swapped_an_odd_number_of_times(int n) {
  double *a = filled(n), *b = filled(n), *u = a, *v = b;
  upload(n, a), upload(n, b);
  for (int s = 0; s < 101; s++) { scale(n, v, u); swap(&u, &v); }
  download(n, b);
  printf("%f", total(n, u));
}
static void buffers_by_parity(int n, int steps) {
  double *buffer[2] = {filled(n), filled(n)};
  for (int k = 0; k < 2; k++) upload(n, buffer[k]);
  for (int s = 0; s < steps; s++) scale(n, buffer[(s + 1) % 2], buffer[s % 2]);
  download(n, buffer[steps % 2]);
  printf("%f", total(n, buffer[steps % 2]));
}
static void rows(int n, int m) {
  double **row = malloc(m * sizeof *row);
  for (int k = 0; k < m; k++) row[k] = filled(n);
  for (int k = 0; k < m; k++) upload(n, row[k]);
  for (int k = 0; k < m; k++) scale(n, row[k], row[k]);
  for (int k = 0; k < m; k++) download(n, row[k]);
  printf("%f", row[0][0] + row[m - 1][0]);
}
static void chunks(void) {
  double *a = filled(1000);
  for (int c = 0; c < 10; c++) upload(100, a + 100 * c);
  scale(1000, a, a);
  for (int lo = 0; lo < 1000; lo += 100) download(100, a + lo);
  printf("%f", total(1000, a));
  for (double *p = a; p < a + 1000; p += 100) { p[0] = 1; upload(100, p); scale(100, p, p); download(100, p); }
  printf("%f", total(1000, a));
}
static void slices(int n) {
  double *work = filled(3 * n), *x = work, *y = x + n, *z = y + n;
  upload(3 * n, work);
  scale(n, y, x);
  printf("%f %f", total(n, x), z[0]);
  z[0] = 1;
  scale(n, x, y);
  download(n, x);
  printf("%f", total(n, work));
}
static void halo(int n, int steps) {
  double *u = filled(n + 2), *v = filled(n + 2);
  upload(n + 2, u), upload(n + 2, v);
  for (int s = 0; s < steps; s++) {
#pragma nomp for
    for (int i = 1; i <= n; i++) v[i] = u[i - 1] + u[i + 1];
#pragma nomp update(from: v[1, 2], v[n, n + 1])
    v[0] = v[n], v[n + 1] = v[1];
#pragma nomp update(to: v[0, 1], v[n + 1, n + 2])
    swap(&u, &v);
  }
#pragma nomp update(from: u[1, n + 1])
  printf("%f", total(n + 2, u));
}
static void other_field(void) {
  Particle p[50] = {0};
#pragma nomp update(to: p)
#pragma nomp for
  for (int i = 0; i < 50; i++) p[i].x += 1;
  for (int i = 0; i < 50; i++) printf("%d", p[i].id);
  printf("%d", p[3].id);
}
static void fields(int n) {
  Field *f = malloc(sizeof *f);
  *f = (Field){n, filled(n), filled(n)};
#pragma nomp update(to: f->x[0, f->n], f->y[0, n])
#pragma nomp for
  for (int i = 0; i < f->n; i++) f->y[i] += f->x[i];
  Field copy = *f;
  download(copy.n, copy.y);
  printf("%f", total(n, f->y) + total(n, f->x));
}
static void written_before_read(int n) {
  double *a = malloc(n * sizeof *a), *b = malloc(n * sizeof *b), beta = ask();
#pragma nomp update(alloc: a[0, n], b[0, n])
#pragma nomp for
  for (int i = 0; i < n; i++) { a[i] = 0; for (int k = 0; k < 4; k++) a[i] += k; }
#pragma nomp for
  for (int i = 0; i < n; i++) b[i] = beta == 0 ? a[i] : a[i] + beta * b[i];
  a[0] = 1;
  for (int i = 1; i < n; i++) a[i] = a[i - 1] + 1;
  memset(b, 0, n * sizeof *b);
  printf("%f", total(n, a) + total(n, b));
}
static void optional(int n, double *out, const double *weights) {
#pragma nomp for
  for (int i = 0; i < n; i++) out[i] = weights ? weights[i] : 1;
}
static void small_sizes(int n) {
  double a[4] = {0}, unused[4];
  upload(n, a);
  optional(n, a, NULL);
  scale(0, unused, unused);
#pragma nomp update(from: a[0, 4])
  printf("%f", total(n, a));
}
static void leaves_the_file(int n) {
  double *a = filled(n);
  elsewhere(a);
  scale(n, a, a);
  elsewhere(a);
  printf("%f", a[0]);
}
static void through_pointers_and_globals(void) {
  void (*move)(int, double *) = upload;
  shared = table;
  move(64, shared);
  scale(64, table, table);
  switch (ask()) {
  case 0: download(64, table); break;
  default: goto fetch;
  }
  goto done;
fetch:
  download(64, shared);
done:
  printf("%f", table[1]);
}
static void mapped_again(void) {
  double a[8] = {0};
  for (int s = 0; s < 50; s++) {
    upload(8, a);
    scale(8, a, a);
    download(8, a);
#pragma nomp update(free: a)
  }
}
static void halves(int n, double *a) {
  if (n < 8) { scale(n, a, a); return; }
  halves(n / 2, a), halves(n - n / 2, a + n / 2);
}
static void recursive(int n) {
  double *a = filled(n);
  upload(n, a);
  halves(n, a);
  download(n, a);
  printf("%f", total(n, a));
}
static void guarded_tail(void) {
  double a[100] = {0}, b[100] = {0};
  int keep[100] = {0}, n = 100;
#pragma nomp update(to: a, b, keep)
#pragma nomp for
  for (int i = 0; i < 128; i++) if (i < n) b[i] = i + 1 < n ? a[i + 1] : a[(i + 1) % n];
#pragma nomp for
  for (int i = 0; i < 100; i++) if (keep[i]) b[i] = a[i - 1];
#pragma nomp for
  for (int i = 0; i < 100; i++) for (int j = 0; j < i; j++) b[i] += a[i - j - 1];
}
static void compacted(int n) {
  double *a = filled(n), *out = malloc(n * sizeof *out);
  int count = ask();
  upload(n, a);
#pragma nomp update(alloc: out[0, n])
  scale(count, out, a);
  download(n, out);
  printf("%f", total(count, out));
}
static void changing_input(int n) {
  double *a = filled(n), *b = filled(n);
  upload(n, b);
  for (int s = 0; s < 20; s++) {
    if (fread(a, sizeof *a, n, stdin) != (size_t)n) return;
    upload(n, a);
    scale(n, b, a);
    download(n, b);
    fwrite(b, sizeof *b, n, stdout);
  }
}
static void growing(void) {
  double a[64] = {0};
  for (int n = 1; n <= 64; n *= 2) { upload(n, a); scale(n, a, a); download(n, a); printf("%f", total(n, a)); }
  int sizes[] = {5, 64, 5, 7, 9};
  for (int k = 0; k < 5; k++) { scale(sizes[k], a, a); download(sizes[k], a); printf("%f", a[4]); }
}
static void only_the_best(int n, int count) {
  double *a = filled(n);
  int order[4] = {ask(), ask(), ask(), ask()};
  upload(n, a);
  scale(n, a, a);
#pragma nomp update(from: a[1, 11])
  printf("%f", total(count, a + 1));
  for (int k = 0; k < 4; k++) printf("%f", a[order[k]]);
}
static void red_and_black(int n) {
  double *a = malloc(n * sizeof *a), *b = malloc(n * sizeof *b);
#pragma nomp update(alloc: a[0, n], b[0, n])
  for (int colour = 0; colour < 2; colour++) {
#pragma nomp for
    for (int i = colour; i < n; i += 2) a[i] = colour;
  }
#pragma nomp for
  for (int i = n - 1; i >= 0; i--) b[n - 1 - i] = a[i];
  download(n, b);
  for (int i = n; i-- > 0;) printf("%f", b[i]);
}
static void results_on_either_side(int n) {
  double *a = filled(n), sum[1] = {0}, kept[1] = {0}, matrix[n][n + 1];
  static const double weight[2] = {1, 2};
  upload(n, a), upload(1, kept);
#pragma nomp update(alloc: matrix[1, n])
#pragma nomp for reduce("sum", "+") reduce("kept", "+")
  for (int i = 1; i < n; i++) {
    sum[0] += a[i] * weight[i % 2], kept[0] += a[i];
    for (int j = 0; j <= n; j++) matrix[i][j] = a[i];
  }
  download(1, kept);
#pragma nomp update(from: matrix[1, n])
  printf("%f %f %f", sum[0], kept[0], matrix[n - 1][n]);
}
static void scratch_made_once(int n) {
  static double *scratch;
  static int capacity;
  if (n > capacity) {
    if (scratch) {
#pragma nomp update(free: scratch)
    }
    scratch = realloc(scratch, n * sizeof *scratch), capacity = n;
#pragma nomp update(alloc: scratch[0, n])
  }
#pragma nomp for
  for (int i = 0; i < n; i++) scratch[i] = i;
}
static void until_converged(int n) {
  double *u = filled(n), *v = filled(n), *first = u, change;
  upload(n, u), upload(n, v);
  do {
    change = 0;
#pragma nomp for reduce("change", "max")
    for (int i = 1; i < n - 1; i++) v[i] = (u[i - 1] + u[i + 1]) / 2, change = fmax(change, v[i] - u[i]);
    swap(&u, &v);
  } while (change > 1e-6);
  download(n, u);
  if (u != first) memcpy(first, u, n * sizeof *u);
  printf("%f", total(n, first));
}
static void tree_sum(void) {
  double a[256], *b = filled(300);
#pragma nomp update(alloc: a)
#pragma nomp for
  for (int i = 0; i < 256; i++) a[i] = i;
  for (int half = 128; half; half /= 2) {
#pragma nomp for
    for (int i = 0; i < half; i++) a[i] += a[i + half];
  }
#pragma nomp update(from: a[0, 1])
  printf("%f", a[0]);
  for (int start = 0; start < 300; start += 128) {
    int end = start + 128 < 300 ? start + 128 : 300;
#pragma nomp update(to: b[start, end])
#pragma nomp for
    for (int i = start; i < end; i++) b[i] *= 2;
#pragma nomp update(from: b[start, end])
#pragma nomp update(free: b[start, end])
  }
  printf("%f", total(300, b));
}

int main(int argc, char **argv) {
  assert(argc > 2);
  int n = atoi(argv[1]), m = atoi(argv[2]);
  through_pointers_and_globals();
  same_condition_twice(n, m), dirty_flag(n, m), first_and_last_iteration(n, m), first_and_last_iteration(50, 20);
  swapped(n, m), swapped_an_odd_number_of_times(n), buffers_by_parity(n, m), buffers_by_parity(30, 7);
  chunks(), slices(n), slices(10), halo(n, m), halo(40, 9), other_field(), fields(n), written_before_read(n);
  small_sizes(m), mapped_again(), guarded_tail(), compacted(n), changing_input(n), growing();
  only_the_best(n, m), red_and_black(n), red_and_black(9), results_on_either_side(n), until_converged(n);
  scratch_made_once(n), scratch_made_once(m), scratch_made_once(5), tree_sum();
  rows(n, m), rows(10, 9), recursive(n), leaves_the_file(n);
  return 0;
}
