/* For programs written against upstream libnomp's helper header. */
#ifndef NOMP_AUX_H
#define NOMP_AUX_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* At most `limit` characters of an environment variable, for the caller to free, or NULL if it is not set. */
char *nomp_copy_env(const char *name, size_t limit);

#ifdef __cplusplus
}
#endif

#endif
