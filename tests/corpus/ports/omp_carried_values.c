// Declared reductions, scans, `lastprivate` and reductions on parts of one array, in their several forms.
// flags: -fnomp-openmp
// parallel-count: 9
#include <float.h>
#include <stdio.h>

enum { N = 50000 };

typedef struct { double x, y; int bins[3]; } moments;
struct place { double value; long index; };

static void clear(struct place *own) { own->value = -DBL_MAX, own->index = -1; }
static struct place higher(struct place a, struct place b) { return b.value > a.value ? b : a; }
static void add(moments *to, const moments *from) {
  to->x += from->x, to->y += from->y;
  for (int k = 0; k < 3; k++) to->bins[k] += from->bins[k];
}
static long gcd(long a, long b) {
  while (b) {
    long rest = a % b;
    a = b, b = rest;
  }
  return a;
}

#pragma omp declare reduction(+ : moments : add(&omp_out, &omp_in))
#pragma omp declare reduction(best : struct place : omp_out = higher(omp_out, omp_in)) initializer(clear(&omp_priv))

static double a[N], b[N];
static int c[N], d[N];

int main(int argc, char **argv) {
  int n = N + 1 - argc, last = -1, most = 0;
  for (int i = 0; i < N; i++) a[i] = (i * 37) % 1001, c[i] = 6 * (i % 11);
  moments m = {1, 2, {3}};
#pragma omp parallel for reduction(+: m)
  for (int i = 0; i < n; i++) m.x += a[i], m.y += 0.5 * i, m.bins[c[i] % 5 % 3]++;
  printf("%.1f %.1f %d %d\n", m.x, m.y, m.bins[0], m.bins[2]);
  struct place top = {0, -1};
  double total = 0;
#pragma omp target teams distribute parallel for collapse(2) reduction(best: top) reduction(+: total) map(to: a)
  for (int j = 0; j < 100; j++)
    for (int i = 0; i < n / 100; i++) {
      top = higher(top, (struct place){a[j * 500 + i], j * 500 + i});
      total += a[i];
    }
  printf("%g %ld %.0f\n", top.value, top.index, total);
#pragma omp declare reduction(common : int, long : omp_out = gcd(omp_out, omp_in)) initializer(omp_priv = omp_orig)
  long divisor = 60;
#pragma omp parallel for reduction(common: divisor)
  for (int i = 0; i < n; i++) divisor = gcd(divisor, c[i]);
  printf("%ld\n", divisor);
#pragma omp parallel for simd reduction(inscan, +: total) reduction(inscan, max: most)
  for (int i = 0; i < n; i++) {
    b[i] = total;
    d[i] = most;
#pragma omp scan exclusive(total, most)
    total += a[i];
    if (i % 977 + c[i] > most) most = i % 977 + c[i];
  }
  printf("%.0f %.0f %.0f %d %d\n", b[0], b[n / 3], total, d[500], most);
#pragma omp parallel for lastprivate(conditional: last)
  for (int i = 0; i < n; i++)
    if (a[i] == 17) last = i;
  printf("%d\n", last);
#pragma omp parallel for lastprivate(last)
  for (int j = 0; j < 500; j++)
    for (int i = 1; i < n / 500; i++) d[j * 100 + i] = last = d[j * 100 + i - 1] % 97 + j;
  printf("%d %d\n", last, d[777]);
#pragma omp parallel for lastprivate(top)
  for (int i = 0; i < n; i++) {
    top.value = 2 * a[i], top.index = i;
    b[i] = top.value;
  }
  printf("%g %ld\n", top.value, top.index);
  int parts[6] = {0, 0, 0, -1, -1, 9};
#pragma omp target parallel for reduction(+: parts[0:3]) reduction(max: parts[3:2])
  for (int i = 0; i < n; i++) {
    parts[c[i] % 5 % 3] += 1;
    if (c[i] > parts[3 + i % 2]) parts[3 + i % 2] = c[i];
  }
  printf("%d %d %d %d\n", parts[0], parts[2], parts[4], parts[5]);
  int *counts = parts + argc, k = argc + 1;
#pragma omp target parallel for reduction(+: counts[k]) reduction(min: counts[0])
  for (int i = 0; i < n; i++) counts[k]++, counts[0] = c[i] < counts[0] ? c[i] : counts[0];
  printf("%d %d\n", counts[0], counts[k]);
  return 0;
}
