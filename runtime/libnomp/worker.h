/* The Python process that compiles kernels: one for each program, started at its first cache miss. */
#pragma once

#include "support.h"

/* Send a JSON request and get a cache entry. The worker's warnings and output go to stderr. */
int worker_ask(const struct text *request, struct text *entry);
/* Hang up. The worker ends once no process is connected to it. */
void worker_disconnect(void);
