/* An NVRTC of version MAJOR.MINOR for ARCHS, whose code is a line that says what it was asked for. */
#include <stdio.h>
#include <string.h>

static const int archs[] = {ARCHS};
static char target[64];

int nvrtcVersion(int *major, int *minor) { return *major = MAJOR, *minor = MINOR, 0; }
int nvrtcGetNumSupportedArchs(int *count) { return *count = sizeof archs / sizeof *archs, 0; }
int nvrtcGetSupportedArchs(int *result) { return memcpy(result, archs, sizeof archs), 0; }
const char *nvrtcGetErrorString(int status) { return "failed"; }
int nvrtcCreateProgram(void) { return 0; }
int nvrtcDestroyProgram(void) { return 0; }

int nvrtcCompileProgram(void *program, int count, char **options) {
  snprintf(target, sizeof target, "%s", strchr(options[0], '=') + 1);
  return 0;
}

#define OUTPUT(kind)                                                                                         \
  int nvrtcGet##kind##Size(void *program, size_t *size) { return *size = 128, 0; }                           \
  int nvrtcGet##kind(void *program, char *code) {                                                            \
    return sprintf(code, #kind " for %s by %d.%d", target, MAJOR, MINOR), 0;                                 \
  }

OUTPUT(CUBIN)
OUTPUT(PTX)
