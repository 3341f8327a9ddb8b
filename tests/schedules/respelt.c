// Products that skip terms, or are blocked or unrolled by hand, on data with infinities, NaNs and both zeros.
// Every finite sum is exact. Usage: respelt SIDE [FIRST LAST]
#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ARRAYS int n, const double *a, const double *b, const int *p, double *c
#define EACH(i) for (int i = 0; i < n; i++)
#define A(i, k) a[(i) * n + (k)]
#define B(k, j) b[(k) * n + (j)]
#define C(i, j) c[(i) * n + (j)]

static void skipping(ARRAYS) {
#pragma nomp for name("skipping")
  EACH(i) EACH(j) EACH(k) if (A(i, k) != 0) C(i, j) += 2 * A(i, k) * B(k, j);
}

static void masked(ARRAYS) {
#pragma nomp for name("masked")
  EACH(i) EACH(j) {
    double sum = -C(i, j);
    EACH(k) if (k != i && B(k, j) < 2) sum -= A(i, k) * B(k, j);
    C(i, j) = sum;
  }
}

static void shortest(ARRAYS) {
#pragma nomp for name("shortest")
  EACH(i) EACH(j) EACH(k) if (A(i, k) + B(k, j) < C(i, j)) C(i, j) = A(i, k) + B(k, j);
}

static void scaled_rows(ARRAYS) {
#pragma nomp for name("scaled_rows")
  EACH(i) EACH(k) {
    if (A(i, k) == 0) continue;
    const double factor = 3 * A(i, k);
    EACH(j) C(i, j) += factor * B(k, j);
  }
}

static void gathered(ARRAYS) {
#pragma nomp for name("gathered")
  EACH(i) EACH(k) EACH(j) C(i, j) += (A(i, k) - a[k]) * B(p[k], j);
}

static void four_terms(ARRAYS) {
#pragma nomp for name("four_terms")
  EACH(i) EACH(j) for (int k = 0; k + 3 < n; k += 4)
    C(i, j) += A(i, k) * B(k, j) + A(i, k + 1) * B(k + 1, j) + A(i, k + 2) * B(k + 2, j) + A(i, k + 3) * B(k + 3, j);
}

static void four_sums(ARRAYS) {
#pragma nomp for name("four_sums")
  for (int i = 0; i + 1 < n; i += 2)
    for (int j = 0; j + 1 < n; j += 2) {
      double s = 0, t = 0, u = 0, v = 0;
      EACH(k) s += A(i, k) * B(k, j), t += A(i, k) * B(k, j + 1), u += A(i + 1, k) * B(k, j), v += A(i + 1, k) * B(k, j + 1);
      C(i, j) = s, C(i, j + 1) = t, C(i + 1, j) = u, C(i + 1, j + 1) = v;
    }
}

#define WITHIN(u, start) for (int u = 0; u < 12 && start + u < n; u++)
static void local_tiles(ARRAYS) {
#pragma nomp for name("local_tiles")
  for (int i = 0; i < n; i += 12)
    for (int j = 0; j < n; j += 12) {
      double sums[12][12] = {{0}}, packed[12][12];
      for (int kk = 0; kk < n; kk += 12) {
        WITHIN(k, kk) WITHIN(v, j) packed[v][k] = B(kk + k, j + v);
        WITHIN(u, i) WITHIN(v, j) WITHIN(k, kk) sums[u][v] += A(i + u, kk + k) * packed[v][k];
      }
      WITHIN(u, i) WITHIN(v, j) C(i + u, j + v) += sums[u][v];
    }
}

// The sums of a block are not apart, so it must stay a block.
static void running(ARRAYS) {
#pragma nomp for name("running")
  EACH(i) for (int j = 0; j + 1 < n; j += 2) {
    double sums[2] = {0}, total = 0;
    EACH(k) for (int v = 0; v < 2; v++) sums[v] += A(i, k) * B(k, j + v);
    for (int v = 0; v < 2; v++) C(i, j + v) = total += sums[v];
  }
}

// n / 4 filters of three taps, along rows that end in no padding.
static void bordered(ARRAYS) {
#pragma nomp for name("bordered")
  for (int f = 0; f < n / 4; f++) EACH(x) {
    double sum = C(f, x);
    EACH(k) for (int d = -1; d < 2; d++) if (x - d >= 0 && x - d < n) sum += b[3 * (f * n + k) + d + 1] * A(k, x - d);
    C(f, x) = sum;
  }
}

static void longest(ARRAYS) {
#pragma nomp for name("longest")
  EACH(i) EACH(j) {
    double most = B(i, j) + 0.5;
    EACH(k) most = fmax(A(i, k) + B(k, j) + 0.5, most);
    C(i, j) = most;
  }
}

static void in_complex(ARRAYS) {
  const double complex *x = (const double complex *)a, *y = (const double complex *)b;
  double complex *z = (double complex *)c;
  const int m = n / 2;
#pragma nomp for name("in_complex")
  for (int i = 0; i < m; i++) for (int j = 0; j < m; j++) EACH(k) z[i * m + j] += x[i * n + k] * y[k * m + j];
}

int main(int argc, char **argv) {
  void (*const jobs[])(ARRAYS) = {skipping, masked, scaled_rows, gathered, four_terms, four_sums,
                                  local_tiles, running, bordered, shortest, longest, in_complex};
  const int n = atoi(argv[1]), count = n * n, last = argc > 3 ? atoi(argv[3]) : 11;
  double *a = malloc(sizeof *a * count), *b = malloc(sizeof *b * count), *c = malloc(sizeof *c * count);
  int *p = malloc(sizeof *p * n);
  for (int k = 0; k < count; k++) a[k] = k / n % 7 == 3 ? 0 : rand() % 3 - 1, b[k] = rand() % 5 - 2;
  EACH(k) p[k] = rand() % n;
  b[0] = b[1] = b[3 * n + 5] = INFINITY, b[9 * n + 7] = NAN, b[n + 11] = a[5 * n + 2] = -INFINITY;
#pragma nomp update(to: a[0, count], b[0, count], p[0, n])
  for (int job = argc > 3 ? atoi(argv[2]) : 0; job <= last; job++) {
    for (int k = 0; k < count; k++) c[k] = k % 3 ? k % 3 - 1 : -0.0;
#pragma nomp update(to: c[0, count])
    jobs[job](n, a, b, p, c);
#pragma nomp update(from: c[0, count])
    unsigned long digest = 0, bits;
    for (int k = 0; k < count; k++) memcpy(&bits, &c[k], sizeof bits), digest = (digest ^ digest >> 29) * 31 + (isnan(c[k]) ? 1 : bits);
    printf("job%d #%lx\n", job, digest);
  }
}
