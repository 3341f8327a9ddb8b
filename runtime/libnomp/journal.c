#include "journal.h"

#undef NDEBUG
#include <assert.h>
#include <stdio.h>

static __thread struct {
  const struct message *message;
  int64_t value;
} ending;

/* A record is its message's number, a counter for each loop around that, and its values. */
static int in_serial_order(const void *left, const void *right, void *messages) {
  const int64_t *a = left, *b = right;
  const struct message *one = (struct message *)messages + *a, *other = (struct message *)messages + *b;
  for (size_t k = 0; k < MIN(one->depth, other->depth) && one->loops[k] == other->loops[k]; k++)
    if (a[k + 1] != b[k + 1])
      return a[k + 1] < b[k + 1] ? -1 : 1;
  return (*a > *b) - (*a < *b);
}

/* Copy the conversion at `*at`, with values in place of its stars. Returns its letter. */
static char read_conversion(const char **at, const int64_t **values, struct text *conversion) {
  const char *letter = *at + 1 + strspn(*at + 1, "-+ #'.*l0123456789");
  for (conversion->size = 0; *at <= letter; ++*at)
    if (**at == '.' && (*at)[1] == '*' && **values < 0) /* as if there were no precision */
      ++*at, ++*values;
    else if (**at == '*')
      text_printf(conversion, "%d", (int)*(*values)++);
    else
      text_append(conversion, *at, 1);
  return *letter;
}

/* `spelled` has a string for each `%s`. The compiler has checked the format against the values. */
static void print(FILE *stream, const char *at, const int64_t *values, const char *spelled) {
  struct text conversion = {0};
  flockfile(stream);
  while (*at) {
    if (*at != '%' || at[1] == '%') {
      putc(*at, stream);
      at += 1 + (*at == '%');
      continue;
    }
    char letter = read_conversion(&at, &values, &conversion);
    double real;
    if (letter == 's') {
      fprintf(stream, conversion.data, spelled);
      spelled += strlen(spelled) + 1;
    } else if (strchr("eEfFgGaA", letter)) {
      memcpy(&real, values++, sizeof real);
      fprintf(stream, conversion.data, real);
    } else if (letter == 'c') {
      fprintf(stream, conversion.data, (int)*values++);
    } else if (letter == 'p') {
      fprintf(stream, conversion.data, (void *)(uintptr_t)*values++);
    } else {
      fprintf(stream, conversion.data, (long)*values++);
    }
  }
  funlockfile(stream);
  text_free(&conversion);
}

static void act_on(const struct variant *variant, const int64_t *records, size_t count) {
  struct text spelled = {0};
  for (; count && !ending.message; count--, records += variant->record_width) {
    const struct message *message = &variant->messages[*records];
    const int64_t *values = records + 1 + message->depth;
    FILE *stream = message->is_error ? stderr : stdout;
    switch (message->action) {
    case DO_SPELL:
      text_append(&spelled, &(char){(char)*values}, 1);
      break;
    case DO_PRINT:
      print(stream, message->text, values, spelled.data);
      spelled.size = 0;
      break;
    case DO_FLUSH:
      fflush(stream);
      break;
    default:
      ending.message = message;
      ending.value = message->action == DO_ABORT ? 0 : *values;
    }
  }
  text_free(&spelled);
}

int journal_open(const struct variant *variant) {
  static const uint64_t none;
  return backend->write(variant->scratch[variant->journal], &none, sizeof none, false);
}

/* Some records are lost, so the rest make no text. They still tell whether the program was to end. */
static int report_overflow(const struct variant *variant, const int64_t *records, const char *kernel_name) {
  bool has_lost_text = false;
  for (size_t k = 0; k < variant->message_count; k++)
    has_lost_text |= variant->messages[k].action < DO_EXIT;
  for (size_t k = 0; k < variant->record_capacity && !ending.message; k++, records += variant->record_width)
    if (variant->messages[*records].action >= DO_EXIT)
      act_on(variant, records, 1);
  int status = fail(NOMP_USER_INPUT_IS_INVALID,
                    "kernel `%s` made more than %zu pieces of output in one launch, so none is printed\n"
                    "help: store the values in an array, and print them after the loop",
                    kernel_name, variant->record_capacity);
  if (ending.message && has_lost_text)
    fprintf(stderr, "nomp: error: %s\n", failure.message.data);
  return status;
}

int journal_close(const struct variant *variant, const char *kernel_name) {
  struct place place = variant->scratch[variant->journal];
  uint32_t made;
  TRY(backend->read(&made, place, sizeof made));
  if (!made)
    return 0;
  size_t count = MIN(made, variant->record_capacity), size = variant->record_width * sizeof(int64_t);
  int64_t *records = reallocate(NULL, count, size);
  place.offset += sizeof(int64_t);
  int status = backend->read(records, place, count * size);
  if (!status) {
    qsort_r(records, count, size, in_serial_order, variant->messages);
    if (made > count)
      status = report_overflow(variant, records, kernel_name);
    else
      act_on(variant, records, count);
  }
  free(records);
  return status;
}

bool journal_has_ending(void) { return ending.message; }

void journal_end_program(void) {
  const struct message *message = ending.message;
  ending.message = NULL;
  if (message->action == DO_EXIT)
    exit((int)ending.value);
  if (message->action == DO_ASSERT) {
    const char *file = message->text + strlen(message->text) + 1;
    __assert_fail(message->text, file, (unsigned)ending.value, file + strlen(file) + 1);
  }
  abort();
}
