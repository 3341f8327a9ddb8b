// parallel: typing effects initialisers library generic bytes
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include "check.h"

typedef enum { LOW = -2, MIDDLE, HIGH = 'z' } level;
enum flags { FIRST = 1, SECOND = FIRST << 1 };
struct pair { char tag; double weight; short counts[3]; };
union pun { float real; uint32_t bits; unsigned char bytes[4]; };
#define KIND(x) _Generic((x), int: 1, unsigned: 2, long: 3, long long: 4, float: 5, double: 6, char: 7, default: 8)
#define LARGER(a, b) __extension__({ __typeof__(a) a_ = (a); __typeof__(b) b_ = (b); a_ > b_ ? a_ : b_; })

static unsigned next(unsigned *state) {
  *state = *state * 1664525u + 1013904223u;
  return *state >> 8;
}

int main(void) {
  const int twelve = 3 * 4;
#pragma nomp update(to: out)
#pragma nomp for name("typing")
  for (int i = 0; i < N; i++) {
    unsigned char small = 250;
    signed char tiny = (signed char)(i * 20);
    bool flag = i & 2;
    enum flags mask = SECOND;
    small += i;
    flag += 2;
    long *row = out + 10 * i;
    row[0] = small + tiny * 1000 + flag;
    row[1] = (i - 5 < 3u) + 2 * (i - 5L < 3u) + 4 * (-1 < sizeof(int)) + 8 * (mask - 3 > 0);
    row[2] = 0xFFFFFFFF + i + (4294967295 + i) + 017 + '\377' + '\n' + L'x';
    row[3] = (long)(1e9 * (0.1f + i)) + (long)(0x1.8p3 * i) + (long)(16777217.0f + 0.0);
    row[4] = -7 / 2 + -7 % 2 + (i - 9) / 4 + (i - 9) % 4 + (-i >> 1) + (1ULL << (i + 30)) % 1001;
    row[5] = sizeof(struct pair) + offsetof(struct pair, counts[2]) * 100 + _Alignof(struct pair) * 10000;
    row[6] = (level)(i % 2 ? LOW : HIGH) * twelve + MIDDLE + INT_MIN / (i + 2);
    row[7] = (i > 3 ? -1 : 1u) + (long)(i > 3 ? 1 : 2.5f) + !i + ~i + "hello"[i % 6] + sizeof "ab" "c";
  }
  show("typing");
#pragma nomp for name("effects")
  for (int i = 0; i < N; i++) {
    int k = i, calls = 0, slots[4] = {0};
    unsigned state = (unsigned)i;
    long *row = &out[8 * i];
    slots[k++ % 4] += 5;
    slots[++k % 4]--;
    row[0] = slots[0] + 10 * slots[1] + 100 * slots[2] + 1000 * k;
    row[1] = i % 2 && ++calls;
    row[1] += i % 3 || (calls += 10);
    row[2] = i % 4 ? calls++ : (calls -= 7);
    row[3] = (k = 3, k *= i, k + calls);
    row[4] = row[5] = (unsigned char)(k * 9);
    unsigned first = next(&state);
    row[6] = first - (long)next(&state);
    while ((k /= 2) > 1 && calls++ < 12) row[7] += k;
    row[7] += LARGER(k++, 1) + 100 * calls;
  }
  show("effects");
#pragma nomp for name("initialisers")
  for (int i = 0; i < N; i++) {
    struct pair p = {.weight = i, .counts = {[1] = 4, 5}, .tag = 'a'}, q = p;
    struct pair both[] = {[1] = {'b', 2.5, {1, 2, 3}}, [0].counts[2] = (short)i};
    int grid[3][2] = {{1, i}, [2] = {5}};
    static const short primes[] = {2, 3, 5, 7, 11};
    char word[8] = "nomp";
    q.counts[0] = 9;
    both[0] = i % 2 ? q : both[0];
    out[3 * i] = p.counts[0] + q.counts[0] + p.counts[2] + (long)q.weight + both[0].counts[2] + both[1].tag;
    out[3 * i + 1] = grid[i % 3][i % 2] + primes[i % 5] * 100 + word[i % 8] * 1000 + (long)sizeof both;
    out[3 * i + 2] = (int[]){7, 8, 9}[i % 3] + (struct pair){.weight = 2 * i}.weight;
  }
  show("initialisers");
#pragma nomp for name("library")
  for (int i = 0; i < N; i++) {
    double x = (i - 11) * 1.375, whole;
    int exponent;
    double fraction = modf(x, &whole), mantissa = frexp(x, &exponent);
    long *row = out + 6 * i;
    row[0] = (long)(1000 * fraction) + 10000 * (long)whole;
    row[1] = (long)(4096 * mantissa) + 10000 * exponent;
    row[2] = lround(x) + 100 * lrintf((float)x) + abs(i - 9) + labs(3L - i) + (long)scalbn(x, 3);
    row[3] = !!isnan(x / x) + 2 * !!isinf(1 / x) + 4 * !!signbit(x) + 8 * isless(x, 1.0) + 16 * (x < INFINITY);
    row[4] = __builtin_popcount(i * 77u) + __builtin_clzl(i + 1UL) + __builtin_expect(i > 3, 0);
    row[5] = (fpclassify(x) == FP_ZERO) + (long)fmaxf((float)x, 2) + (long)(HUGE_VAL > x);
  }
  show("library");
#pragma nomp for name("generic")
  for (int i = 0; i < N; i++) {
    char letter = 'a';
    out[i] = KIND(i) + 10 * KIND(i + 1u) + 100 * KIND(1L + 1u) + 1000 * KIND(1LL) + 10000 * KIND(1.f * i) +
             100000 * KIND(letter) + 1000000 * KIND(+letter) + 10000000 * KIND(&letter) + i;
  }
  show("generic");
#pragma nomp for name("bytes")
  for (int i = 0; i < N; i++) {
    union pun u = {.real = i + 0.5f};
    float real = 3.25f * i;
    uint32_t bits;
    int filled[5];
    memcpy(&bits, &real, sizeof bits);
    memset(filled, 1, sizeof filled);
    out[2 * i] = u.bits + u.bytes[3];
    out[2 * i + 1] = bits + ((unsigned char *)&real)[2] + (long)filled[i % 5];
  }
  show("bytes");
  return 0;
}
