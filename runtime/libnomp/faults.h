/* Reports from kernels that test their subscripts; see `nomp.codegen.lower.bounds`. */
#pragma once

#include "backend.h"

/* At the end of a back end's shared memory. */
enum { FAULT_WORDS = 256, FAULT_BYTES = FAULT_WORDS * sizeof(int32_t) };

struct kernel;
/* Where the kernel's next launch is to leave its report. */
int fault_word(struct kernel *kernel, struct place *place);
/* Whether the launch that is bound is sure to go where an earlier one went without a fault. */
int recall_launch(struct kernel *kernel, bool *is_rerun);
/* Whether a launch since the last wait may have left a report. */
bool faults_are_pending(void);
/* As the back end's own, but launches that wait start first; see sequences.h. Nothing else may touch memory that a
   kernel uses. The last two fail if a launch so far has left its memory. */
void device_release(void *buffer);
int device_write(struct place to, const void *from, size_t size, bool wait);
int device_copy(struct place to, struct place from, size_t size);
int device_read(void *to, struct place from, size_t size);
int device_sync(void);
void faults_free(void);
