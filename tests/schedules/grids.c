// Grids that wrap round, read constant tables, or sort a window.
#include <stdio.h>
#include <stdlib.h>

enum { WEST = -1, EAST = 1 };
static const int dx[5] = {0, EAST, 0, WEST}, dy[5] = {[2] = 1, [4] = -1};
const float share[] = {1 / 2.f, .125f, .125f, .125f, .125f};
__attribute__((weak)) const int replaceable[2] = {0, 1};
static const volatile int sensors[2] = {0, 1};

static void streaming(int n, const float *in, float *out) {
#pragma nomp for name("streaming")
  for (int y = 0; y < n; y++)
    for (int x = 0; x < n; x++) {
      float sum = 0;
      for (int q = 0; q < 5; q++) sum += share[q] * in[(y - dy[q] + n) % n * n + (x - dx[q] + n) % n];
      out[y * n + x] = sum;
    }
}

// Only the table's values show that no two iterations store to one place.
static void pushing(int n, const float *in, float *out) {
#pragma nomp for name("pushing")
  for (int i = 1; i < n - 1; i++)
    for (int q = 0; q < 4; q++) out[q * n + i + dx[q]] += in[i];
}

static void unknown(int n, const float *in, float *out) {
#pragma nomp for name("unknown")
  for (int i = 0; i < n - 1; i++)
    for (int q = 0; q < 2; q++) out[i] += in[i + replaceable[q]] + sensors[q];
}

static void hashed(int n, const float *in, float *out) {
#pragma nomp for name("hashed")
  for (int i = 0; i < n; i++) out[i] += in[i * 37 % n];
}

static void median(int n, const unsigned char *in, unsigned char *out) {
#pragma nomp for name("median")
  for (int i = 0; i < n - 16; i++) {
    unsigned char p[17];
    for (int k = 0; k < 17; k++) p[k] = in[i + k];
    for (int k = 0; k < 9; k++)
      for (int m = k + 1; m < 17; m++)
        if (p[m] < p[k]) {
          const unsigned char held = p[k];
          p[k] = p[m], p[m] = held;
        }
    out[i] = p[8];
  }
}

static void mirrored(int n, int r, const float *in, float *out) {
#pragma nomp for name("mirrored")
  for (int i = 0; i < n; i++) {
    float sum = 0;
    for (int k = -r; k <= r; k++) {
      int at = abs(i + k);
      if (at >= n) at = 2 * n - 2 - at;
      sum += in[at];
    }
    out[i] += sum;
  }
}

static void cut_off(int n, int r, const float *in, float *out) {
#pragma nomp for name("cut_off")
  for (int i = 0; i < n; i++) {
    float sum = 0;
    for (int k = i > r ? i - r : 0; k <= (i + r < n - 1 ? i + r : n - 1); k++) sum += in[k];
    out[i] += sum;
  }
}

static void pairs(int n, const float (*in)[3], float *out) {
#pragma nomp for name("pairs")
  for (int i = 0; i < n; i++) {
    float sum = 0;
    for (int j = 0; j < n; j++) {
      if (j == i) continue;
      const float gap = in[i][0] - in[j][0];
      if (gap * gap < 400) sum += gap * in[j][2];
    }
    out[i] += sum;
  }
}

int main(void) {
  enum { MOST = 75 * 75 };
  static float in[MOST], out[MOST];
  static unsigned char pixels[MOST], middle[MOST];
  for (int i = 0; i < MOST; i++) in[i] = pixels[i] = i * i % 251;
#pragma nomp update(to: in, out, pixels, middle)
  for (int n = 75; n > 0; n -= 37) {
    streaming(n, in, out), pushing(n, in, out), unknown(n, in, out), hashed(n, in, out);
    median(n * n, pixels, middle);
    mirrored(n + 9, 6, in, out), cut_off(n, 6, in, out), pairs(n, (void *)in, out);
#pragma nomp update(from: out, middle)
    double sum = 0;
    for (int i = 0; i < MOST; i++) sum += (out[i] + middle[i]) * (i % 7 + 1.0);
    printf("%.3f\n", sum);
  }
}
