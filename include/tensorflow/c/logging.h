/* Logging to stderr, with printf's formats. TensorFlow's library does not export these either, so they are inline. */
#ifndef TENSORFLOW_C_LOGGING_H_
#define TENSORFLOW_C_LOGGING_H_

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

typedef enum TF_LogLevel { TF_INFO = 0, TF_WARNING = 1, TF_ERROR = 2, TF_FATAL = 3 } TF_LogLevel;

static inline int tf_log_setting_(const char* variable) {
  const char* value = getenv(variable);
  return value ? atoi(value) : 0;
}

static inline void tf_log_line_(TF_LogLevel level, const char* format, va_list arguments) {
  if ((int)level < tf_log_setting_("TF_CPP_MIN_LOG_LEVEL") && level != TF_FATAL) return;
  fprintf(stderr, "%c ", "IWEF"[level]);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
}

/* Levels below the environment's TF_CPP_MIN_LOG_LEVEL are dropped. TF_FATAL then aborts. */
__attribute__((format(printf, 2, 3))) static inline void TF_Log(TF_LogLevel level, const char* format, ...) {
  va_list arguments;
  if ((unsigned)level > TF_FATAL) return;
  va_start(arguments, format);
  tf_log_line_(level, format, arguments);
  va_end(arguments);
  if (level == TF_FATAL) abort();
}

/* Logs as TF_INFO, if `level` is at most the environment's TF_CPP_MAX_VLOG_LEVEL. */
__attribute__((format(printf, 2, 3))) static inline void TF_VLog(int level, const char* format, ...) {
  va_list arguments;
  if (level > tf_log_setting_("TF_CPP_MAX_VLOG_LEVEL")) return;
  va_start(arguments, format);
  tf_log_line_(TF_INFO, format, arguments);
  va_end(arguments);
}

/* TF_VLog, unless NDEBUG is defined. */
#ifdef NDEBUG
#define TF_DVLog(...) (0 ? TF_VLog(__VA_ARGS__) : (void)0)
#else
#define TF_DVLog TF_VLog
#endif

#endif
