// Nests whose shapes take different paths through the default schedules. Usage: shapes [size]
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { CAPACITY = 1 << 16 };
static double a[CAPACITY], b[CAPACITY];
static int counts[300];

static void show(const char *name) {
#pragma nomp update(from: a, b, counts)
  double sum = 0;
  long total = 0;
  for (int i = 0; i < CAPACITY; i++) sum += (1 + i % 13) * a[i] + (1 + i % 7) * b[i];
  for (int i = 0; i < 300; i++) total += (i + 1L) * counts[i];
  printf("%s %.9e %ld\n", name, sum, total);
  for (int i = 0; i < CAPACITY; i++) a[i] = 1 + i * 7 % 23 / 8.0, b[i] = 2 + i * 5 % 19 / 4.0;
#pragma nomp update(to: a, b)
}

static void shifted(int n, double *out, const double *in) {
#pragma nomp for name("shifted")
  for (int i = 0; i < n; i++) out[i] = in[i] + 1;
}

int main(int argc, char **argv) {
  const int n = argc > 1 ? atoi(argv[1]) : 70;
#pragma nomp update(to: a, b, counts)
  show("start");

#pragma nomp for name("swapped_in_time_loop")
  for (int t = 0; t < 5; t++) {
    double *from = t % 2 ? b : a, *to = t % 2 ? a : b;
    for (int i = 1; i < n * n - 1; i++) to[i] = (from[i - 1] + from[i + 1]) / 2;
  }
  show("swapped_in_time_loop");

#pragma nomp for name("rotated_in_time_loop")
  for (int round = 0; round < 2; round++) {
    double *old = a, *now = b, *next = a + n * n;
    for (int t = 1; t < 6; t++) {
      for (int i = 1; i < n - 1; i++) next[i] = now[i - 1] + now[i + 1] - old[i] / 2;
      double *spare = old;
      old = now, now = next, next = spare;
    }
    now[0] = round;
  }
  show("rotated_in_time_loop");

  for (int i = 0; i < n; i++) a[i * n + i] += 4 * n;
#pragma nomp update(to: a)
#pragma nomp for name("elimination")
  for (int k = 0; k < n; k++) {
    const double pivot = a[k * n + k];
    for (int i = k + 1; i < n; i++) a[i * n + k] /= pivot;
    for (int i = k + 1; i < n; i++)
      for (int j = k + 1; j < n; j++) a[i * n + j] -= a[i * n + k] * a[k * n + j];
  }
  show("elimination");

#pragma nomp for name("until_small")
  for (int sweep = 0; sweep < 50; sweep++) {
    for (int i = 0; i < n; i++) a[i] /= 2;
    if (a[0] < 0.01) break;
  }
  show("until_small");

#pragma nomp for name("decided_on_device")
  for (int t = 0; t < 4; t++)
    if (b[t] > 3)
      for (int i = 0; i < n; i++) a[i] += t;
  show("decided_on_device");

#pragma nomp for name("softmax")
  for (int row = 0; row < n; row++) {
    double top = -INFINITY, sum = 0;
    for (int j = 0; j < n; j++) top = fmax(top, b[row * n + j]);
    for (int j = 0; j < n; j++) a[row * n + j] = exp(b[row * n + j] - top);
    for (int j = 0; j < n; j++) sum += a[row * n + j];
    for (int j = 0; j < n; j++) a[row * n + j] /= sum;
  }
  show("softmax");

#pragma nomp for name("row_buffer")
  for (int row = 0; row < n; row++) {
    double line[n + 1];
    for (int j = 0; j < n; j++) line[j] = a[row * n + j];
    line[n] = row;
    for (int pass = 0; pass < row % 3; pass++)
      for (int j = 0; j < n; j++) b[row * n + j] += line[n - j] * pass;
  }
  show("row_buffer");

#pragma nomp for name("inner_sum") reduce("sum", "+")
  for (int row = 0; row < n; row++) {
    double sum = 1;
    for (int j = 0; j <= row; j++) sum += b[row * n + j];
    a[row] = sum;
  }
  show("inner_sum");

#pragma nomp for name("reread")
  for (int row = 0; row < n; row++) {
    counts[row] = row % 5;
    const int length = row % 7 ? counts[row] : (int)b[row];
    for (int j = 0; j < length; j++) a[row * n + j] = j;
  }
  show("reread");

  double moments[3] = {1, 2, 3};
#pragma nomp for name("moments") reduce(moments[0, 3], "+") reduce(counts[0, 300], "+")
  for (int i = 0; i < n * n; i++) {
    moments[0] += 1, moments[2] += a[i] * a[i];
    counts[(int)(b[i] * 40)] += i % 3;
  }
  printf("moments %.9e %.9e %.9e\n", moments[0], moments[1], moments[2]);
  show("moments");

#pragma nomp for name("four_deep")
  for (int p = 0; p < 3; p++)
    for (int q = 0; q < n % 5; q++)
      for (int r = n; r > 0; r -= 2)
        for (int s = 0; s < n; s++) a[((p * (n % 5) + q) * (n + 1) + r) * n + s] = p - q + r * b[s];
  show("four_deep");

#pragma nomp for name("escape")
  for (int i = 0; i < n * n; i++) {
    double x = b[i];
    int steps;
    for (steps = 0; steps < 40; steps++) {
      if (x > 1000) break;
      x *= 1.25;
    }
    a[i] = steps + x;
  }
  show("escape");

#pragma nomp for name("wavefront")
  for (int d = 2; d < 2 * n - 1; d++)
    for (int i = d < n ? 1 : d - n + 1; i < (d < n ? d : n); i++)
      a[i * n + d - i] = fmin(a[(i - 1) * n + d - i], a[i * n + d - i - 1]) + b[i];
  show("wavefront");

#pragma nomp for name("butterflies")
  for (int half = 1; half < 1024; half *= 2)
    for (int base = 0; base < 1024; base += 2 * half)
      for (int j = 0; j < half; j++) {
        const double x = a[base + j], y = a[base + j + half];
        a[base + j] = x + y, a[base + j + half] = x - y / 2;
      }
  show("butterflies");

  shifted(n, a, a), shifted(n, a + n, a), shifted(n, a + 1, a);
  show("shifted");
  // Oclgrind cannot be called once the program has begun to exit.
#pragma nomp finalize
}
