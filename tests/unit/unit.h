/* cmocka, after the headers that it expects. */
#ifndef SUMFS_TESTS_UNIT_UNIT_H
#define SUMFS_TESTS_UNIT_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Defines a test that has no fixture. */
#define UNIT_TEST(name) static void name(void **unused_state __attribute__((unused)))

#endif
