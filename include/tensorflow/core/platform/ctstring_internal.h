/* The layout of a string element, and inline functions on it. Programs depend on every detail of the layout. */
#ifndef TENSORFLOW_CORE_PLATFORM_CTSTRING_INTERNAL_H_
#define TENSORFLOW_CORE_PLATFORM_CTSTRING_INTERNAL_H_

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Tenrill supports only little-endian machines"
#endif

/* The low two bits of the first byte. Each form's `size` field holds the length above those bits. */
typedef enum TF_TString_Type {
  TF_TSTR_SMALL = 0,
  TF_TSTR_LARGE = 1,
  TF_TSTR_OFFSET = 2,
  TF_TSTR_VIEW = 3,
  TF_TSTR_TYPE_MASK = 3
} TF_TString_Type;

enum { TF_TString_SmallCapacity = 3 * sizeof(size_t) - 2 };

/* The bytes and a NUL, in place. */
typedef struct TF_TString_Small {
  uint8_t size;
  char str[TF_TString_SmallCapacity + 1];
} TF_TString_Small;

/* Owns `cap` + 1 bytes from malloc. */
typedef struct TF_TString_Large {
  size_t size;
  size_t cap;
  char* ptr;
} TF_TString_Large;

/* The bytes lie `offset` after the start of this struct. */
typedef struct TF_TString_Offset {
  uint32_t size;
  uint32_t offset;
  uint32_t count;
} TF_TString_Offset;

/* Borrows its bytes. `owner_ref` is never read, since older programs leave it unset. */
typedef struct TF_TString_View {
  size_t size;
  const char* ptr;
  void* owner_ref;
} TF_TString_View;

typedef struct TF_TString_Raw {
  uint8_t raw[3 * sizeof(size_t)];
} TF_TString_Raw;

typedef struct TF_TString {
  union {
    TF_TString_Small smll;
    TF_TString_Large large;
    TF_TString_Offset offset;
    TF_TString_View view;
    TF_TString_Raw raw;
  } u;
} TF_TString;

/* Makes raw memory an empty string. The other functions need an initialized one. */
static inline void TF_TString_Init(TF_TString* string) { memset(string, 0, sizeof *string); }

static inline TF_TString_Type TF_TString_GetType(const TF_TString* string) {
  return (TF_TString_Type)(string->u.raw.raw[0] & TF_TSTR_TYPE_MASK);
}

static inline size_t TF_TString_GetSize(const TF_TString* string) {
  const TF_TString_Type type = TF_TString_GetType(string);
  if (type == TF_TSTR_SMALL) return string->u.smll.size >> 2;
  return (type == TF_TSTR_OFFSET ? string->u.offset.size : string->u.large.size) >> 2;
}

/* 0 unless the string owns its bytes. */
static inline size_t TF_TString_GetCapacity(const TF_TString* string) {
  const TF_TString_Type type = TF_TString_GetType(string);
  if (type == TF_TSTR_SMALL) return TF_TString_SmallCapacity;
  return type == TF_TSTR_LARGE ? string->u.large.cap : 0;
}

static inline const char* TF_TString_GetDataPointer(const TF_TString* string) {
  const TF_TString_Type type = TF_TString_GetType(string);
  if (type == TF_TSTR_SMALL) return string->u.smll.str;
  if (type == TF_TSTR_OFFSET) return (const char*)string + string->u.offset.offset;
  return type == TF_TSTR_LARGE ? string->u.large.ptr : string->u.view.ptr;
}

/* Frees what the string owns, and leaves it empty. */
static inline void TF_TString_Dealloc(TF_TString* string) {
  if (TF_TString_GetType(string) == TF_TSTR_LARGE) free(string->u.large.ptr);
  TF_TString_Init(string);
}

/* For the functions below. Sets the size of a small or large string that has the room, and returns its bytes. */
static inline char* TF_TString_EndAt_(TF_TString* string, size_t size) {
  char* data = string->u.smll.str;
  if (TF_TString_GetType(string) == TF_TSTR_SMALL) {
    string->u.smll.size = (uint8_t)(size << 2);
  } else {
    string->u.large.size = size << 2 | TF_TSTR_LARGE;
    data = string->u.large.ptr;
  }
  data[size] = '\0';
  return data;
}

/* For the functions below. Gives the string new room of its own, holding `size` bytes that may be from its old room.
 * There is no way to report a failed allocation, so that aborts. */
static inline void TF_TString_Rebuild_(TF_TString* string, size_t capacity, const char* data, size_t size) {
  TF_TString fresh;
  char* room;
  TF_TString_Init(&fresh);
  if (capacity > TF_TString_SmallCapacity) {
    fresh.u.large.size = TF_TSTR_LARGE;
    fresh.u.large.cap = capacity | 15;
    fresh.u.large.ptr = capacity <= SIZE_MAX >> 2 ? (char*)malloc(fresh.u.large.cap + 1) : NULL;
    if (!fresh.u.large.ptr) abort();
  }
  room = TF_TString_EndAt_(&fresh, size);
  if (size) memcpy(room, data, size);
  TF_TString_Dealloc(string);
  *string = fresh;
}

/* Afterwards the string owns its bytes, and has room for at least `capacity`. */
static inline void TF_TString_Reserve(TF_TString* string, size_t capacity) {
  const size_t size = TF_TString_GetSize(string), room = TF_TString_GetCapacity(string);
  if (room == 0 || room < capacity) {
    TF_TString_Rebuild_(string, capacity > size ? capacity : size, TF_TString_GetDataPointer(string), size);
  }
}

/* The same, but room that grows at least doubles. */
static inline void TF_TString_ReserveAmortized(TF_TString* string, size_t capacity) {
  const size_t room = TF_TString_GetCapacity(string);
  TF_TString_Reserve(string, capacity > room && capacity < 2 * room ? 2 * room : capacity);
}

/* Keeps the bytes that fit, and returns where they are. Added ones have any value. */
static inline char* TF_TString_ResizeUninitialized(TF_TString* string, size_t size) {
  if (size <= TF_TString_SmallCapacity && size < TF_TString_GetSize(string)) {
    TF_TString_Rebuild_(string, size, TF_TString_GetDataPointer(string), size);
  }
  TF_TString_Reserve(string, size);
  return TF_TString_EndAt_(string, size);
}

static inline char* TF_TString_Resize(TF_TString* string, size_t size, char fill) {
  const size_t before = TF_TString_GetSize(string);
  char* data = TF_TString_ResizeUninitialized(string, size);
  if (size > before) memset(data + before, fill, size - before);
  return data;
}

/* Borrowed bytes are copied first. */
static inline char* TF_TString_GetMutableDataPointer(TF_TString* string) {
  return TF_TString_ResizeUninitialized(string, TF_TString_GetSize(string));
}

static inline void TF_TString_Copy(TF_TString* string, const char* data, size_t size) {
  TF_TString_Rebuild_(string, size, data, size);
}

/* Points the string at bytes that the program keeps alive. */
static inline void TF_TString_AssignView(TF_TString* string, const char* data, size_t size) {
  TF_TString_Dealloc(string);
  string->u.view.size = size << 2 | TF_TSTR_VIEW;
  string->u.view.ptr = data;
}

/* `data` must not lie in the string. */
static inline void TF_TString_AppendN(TF_TString* string, const char* data, size_t size) {
  const size_t before = TF_TString_GetSize(string);
  if (size == 0) return;
  TF_TString_ReserveAmortized(string, before + size);
  memcpy(TF_TString_EndAt_(string, before + size) + before, data, size);
}

static inline void TF_TString_Append(TF_TString* string, const TF_TString* tail) {
  const size_t size = TF_TString_GetSize(tail);
  /* If the two are one string, its bytes must move before they are read. */
  TF_TString_ReserveAmortized(string, TF_TString_GetSize(string) + size);
  TF_TString_AppendN(string, TF_TString_GetDataPointer(tail), size);
}

/* Copies bytes that `from` owns, and borrows those that it borrows. */
static inline void TF_TString_Assign(TF_TString* string, const TF_TString* from) {
  if (string == from) return;
  if (TF_TString_GetCapacity(from) == 0) {
    TF_TString_AssignView(string, TF_TString_GetDataPointer(from), TF_TString_GetSize(from));
  } else {
    TF_TString_Copy(string, TF_TString_GetDataPointer(from), TF_TString_GetSize(from));
  }
}

/* The same, but a large string hands over its bytes and becomes empty. */
static inline void TF_TString_Move(TF_TString* string, TF_TString* from) {
  if (string == from || TF_TString_GetType(from) != TF_TSTR_LARGE) {
    TF_TString_Assign(string, from);
    return;
  }
  TF_TString_Dealloc(string);
  *string = *from;
  TF_TString_Init(from);
}

#endif
